"""What each piece of a trained model is worth: the test figures with that piece taken out."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from benchmarks.exam import Exam
from tastegraph.app.live.view import Active, View
from tastegraph.app.settings import Settings
from tastegraph.app.storage.database import Database
from tastegraph.models.data.history import History
from tastegraph.models.ensemble.blend import Blend
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.ensemble.predictor import UNKNOWN, Predictor
from tastegraph.models.evaluation.metrics import rmse
from tastegraph.models.lists.affinity import Affinity
from tastegraph.models.lists.content import Content
from tastegraph.models.lists.pipeline import Lists, Query
from tastegraph.models.lists.weights import ListWeights


def ablate(exam: Exam, **settings: Any) -> dict[str, float]:
    with Database(Settings(**settings)).read() as connection:
        view = View.read(connection, torch.device("cpu"), Active())
    ensemble, trained, graph = view.active.model.ensemble, view.active.model.lists, view.graph
    users = np.array([view.user_keys.get(row.user, UNKNOWN) for row in exam.test])
    items = np.array([view.item_keys.get(row.item, UNKNOWN) for row in exam.test])
    names, guesses, weights = view.lists.predictor.parts(users, items)
    biases = Predictor(Ensemble(), graph, exam.scale, starter=False).rate(users, items)

    def error(weights: Any) -> float:
        weights = weights * np.isfinite(guesses)
        blended = np.nansum(weights * guesses, 0) / np.maximum(weights.sum(0), 1e-300)
        return rmse(np.where(weights.any(0), blended, biases), exam.ratings)

    def quality(affinity: Affinity = trained.affinity, **ranking: float) -> float:
        # Only the factor model decides the order, so the other members need not be asked.
        predictor = Predictor(replace(ensemble, blend=Blend.even("factors")), graph, exam.scale)
        lists = Lists(predictor, ListWeights(affinity, replace(trained.ranking, **ranking)), Content(graph.items))
        ranked = {u: lists.recommend(History(graph, view.user_keys[u]), Query(10)) for u in exam.liked}
        return exam.list_quality({u: [view.items[key].id for key in each.items] for u, each in ranked.items()})["ndcg"]

    figures = {f"without_{name}": error(weights * (np.array(names) != name)[:, None]) for name in names}
    figures["constant_weights"] = error(weights[:, np.isfinite(guesses).all(0)].mean(1, keepdims=True))
    if len(trained.affinity.boosts):
        figures["ndcg_without_trends"] = quality(replace(trained.affinity, boosts=trained.affinity.boosts[:0]))
    return figures | {
        "ndcg_without_svd_factors": quality(svd_weight=0),
        "ndcg_without_weighing": quality(like_exponent=0),
    }
