"""Scoring models through the code that serves, beside the baselines."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tastegraph.app.evaluation.splits import Split
from tastegraph.app.live.view import Active, View
from tastegraph.app.serving.requests import PredictRequest, Request
from tastegraph.app.serving.scoring import ListRequest
from tastegraph.models.arrays import Flags, Floats
from tastegraph.models.config import ModelName
from tastegraph.models.ensemble.predictor import UNKNOWN
from tastegraph.models.evaluation import metrics
from tastegraph.models.evaluation.baselines import Baseline, fit_baselines
from tastegraph.models.model import Model

Report = dict[str, Any]
Answerer = Callable[[View], Callable[[Request[Any]], Any]]
"""Gives the `answer` of a Recommender over a view."""

K = 10
BANDS = {"0": (0, 0), "1-9": (1, 9), "10-49": (10, 49), "50+": (50, np.inf)}
"""By how many training ratings the user had."""

_SECONDS_A_PAIR, _PAIRS_A_LIST = 0.0003, 90


class Examiner:
    """Lists are measured for users with a training rating and a liked test rating, `list_users` of them at most."""

    def __init__(self, split: Split, list_users: int, answerer: Answerer) -> None:
        self._split, self._answerer = split, answerer
        self._view = view = View(split.train, Active())
        self._users = np.array([view.user_keys.get(user, UNKNOWN) for user, _ in split.pairs])
        self._items = np.array([view.item_keys.get(item, UNKNOWN) for _, item in split.pairs])
        self._history = np.append(view.graph.users.degree, 0)[self._users]
        relevant = defaultdict(set)
        for row in np.flatnonzero((split.ratings >= view.state.scale.liked) & (self._history > 0)):
            relevant[split.pairs[row][0]].add(split.pairs[row][1])
        users = sorted(relevant)
        chosen = np.sort(np.random.default_rng(0).permutation(len(users))[:list_users])
        self._relevant = {users[number]: relevant[users[number]] for number in chosen}

    @property
    def seconds(self) -> float:
        """A generous guess at how long `report` takes."""
        return _SECONDS_A_PAIR * (2 * len(self._users) + _PAIRS_A_LIST * len(self._relevant)) + 2

    def report(self, asked: Mapping[str, tuple[Model, ModelName]], progress: Callable[[float], None]) -> Report:
        """`asked` maps each row of the report to a model, and to the name that requests give."""
        train, view, rows = self._split.train, self._view, {}
        for number, (row, (model, name)) in enumerate(asked.items(), 1):
            if view.active.model is not model:
                view = View(train, Active(model=model))
            rows[row] = self._measure(*self._ask(view, name))
            progress(number / len(asked))
        for row, baseline in fit_baselines(train.ratings, train.nodes, train.state.scale).items():
            rows[row] = self._measure(baseline.predict(self._users, self._items), self._lists_of(baseline))
        counts = {"train_ratings": len(train.ratings), "test_ratings": len(self._users)}
        return counts | {"list_users": len(self._relevant), "models": rows}

    def _ask(self, view: View, model: ModelName) -> tuple[Floats, dict[str, list[str]]]:
        answer = self._answerer(view)
        predictions = answer(PredictRequest(self._split.pairs, model))
        lists = {user: answer(ListRequest(user, K, model)) for user in self._relevant}
        guesses = np.array([prediction.rating for prediction in predictions])
        return guesses, {user: [entry.item for entry in listed.items] for user, listed in lists.items()}

    def _lists_of(self, baseline: Baseline) -> dict[str, list[str]]:
        view = self._view
        return {
            user: [view.items[key].id for key in baseline.recommend(view.graph.users.row(view.user_keys[user])[0], K)]
            for user in self._relevant
        }

    def _measure(self, guesses: Floats, lists: dict[str, list[str]]) -> Report:
        degree = {user: self._view.graph.users.degree[self._view.user_keys[user]] for user in lists}
        bands = {
            band: self._summary(guesses, rows, {user: lists[user] for user in lists if low <= degree[user] <= high})
            for band, (low, high) in BANDS.items()
            if (rows := (low <= self._history) & (self._history <= high)).any()
        }
        return self._summary(guesses, self._history >= 0, lists) | {"by_user_ratings": bands}

    def _summary(self, guesses: Floats, rows: Flags, lists: dict[str, list[str]]) -> Report:
        def mean_over_users(measure: Callable[[list[str], set[str]], float]) -> float | None:
            return float(np.mean([measure(lists[user], self._relevant[user]) for user in lists])) if lists else None

        actual = self._split.ratings[rows]
        return {
            "ratings": len(actual),
            "rmse": metrics.rmse(guesses[rows], actual),
            "mae": metrics.mae(guesses[rows], actual),
            "ndcg_at_10": mean_over_users(metrics.ndcg),
            "recall_at_10": mean_over_users(metrics.recall),
            "coverage": len(set().union(*lists.values())) / len(self._view.items) if lists else None,
        }
