"""Surprise's SVD, myFM and EASE on the same splits as `benchmarks.accuracy`.

python -m benchmarks.peers DATA
"""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path

import myfm
import numpy as np
import pandas
import surprise
import torch
from scipy import sparse

from benchmarks.datasets import with_own_splits
from benchmarks.exam import Exam
from tastegraph.models.arrays import Floats
from tastegraph.models.data.graph import Nodes
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.evaluation.metrics import rmse

EASE_SETTINGS = list(product(("rated", "ratings", "liked"), (30, 300, 3000)))


class Peers:
    def __init__(self, exam: Exam) -> None:
        self._exam, rows, self._cut = exam, exam.train + exam.test, len(exam.train)
        self._user_ids, self._users = np.unique([row.user for row in rows], return_inverse=True)
        self._item_ids, self._items = np.unique([row.item for row in rows], return_inverse=True)
        self._values = np.array([row.rating for row in exam.train])
        entries = np.ones(self._cut, np.float32), (self._users[: self._cut], self._items[: self._cut])
        self._rated = sparse.csr_matrix(entries, (len(self._user_ids), len(self._item_ids)))

    def arrays(self) -> tuple[Ratings, Ratings, Nodes]:
        """The training and the test ratings, by index."""
        whole = Ratings.of(self._users, self._items, np.append(self._values, self._exam.ratings))
        return whole[: self._cut].sorted(), whole[self._cut :], Nodes(*self._rated.shape)

    def svd(self) -> Floats:
        table = pandas.DataFrame([row[:3] for row in self._exam.train])
        data = surprise.Dataset.load_from_df(table, surprise.Reader(rating_scale=self._exam.scale))
        model = surprise.SVD(random_state=0).fit(data.build_full_trainset())
        return np.array([model.predict(row.user, row.item).est for row in self._exam.test])

    def myfm(self) -> Floats:
        """Rank 10 and 200 sweeps, with implicit feedback on both sides."""
        blocks, groups = [], list[int]()
        for rated in (self._rated, self._rated.T.tocsr()):
            implicit = sparse.diags(np.maximum(rated.getnnz(1), 1) ** -0.5) @ rated
            blocks.append(sparse.hstack([sparse.identity(rated.shape[0]), implicit], "csr", float))
            groups += rated.shape

        def relations(rows: slice) -> list[object]:
            return list(map(myfm.RelationBlock, (self._users[rows], self._items[rows]), blocks))

        # Its priors suit targets of about unit size.
        model, mean, deviation = myfm.MyFMRegressor(rank=10, random_seed=0), self._values.mean(), self._values.std()
        model.fit(
            None, (self._values - mean) / deviation, X_rel=relations(slice(self._cut)), group_shapes=groups, n_iter=200
        )
        guesses: Floats = mean + deviation * model.predict(None, X_rel=relations(slice(self._cut, None)))
        return guesses.clip(*self._exam.scale)

    def ease(self, inputs: str, penalty: float) -> dict[str, list[str]]:
        known = np.flatnonzero(self._rated.getnnz(0))
        rated, users = self._rated[:, known], list(self._exam.liked)
        values = {
            "rated": np.ones(self._cut),
            "ratings": self._values / self._values.mean(),
            "liked": self._values >= self._exam.scale.liked,
        }
        entries = values[inputs].astype(np.float32), (self._users[: self._cut], self._items[: self._cut])
        matrix, rows = sparse.csr_matrix(entries, self._rated.shape)[:, known], self._user_ids.searchsorted(users)
        gram = torch.from_numpy((matrix.T @ matrix).toarray())
        gram.diagonal().add_(penalty)
        precision = torch.cholesky_inverse(torch.linalg.cholesky(gram))
        weights = (-precision / precision.diagonal()).fill_diagonal_(0).numpy()
        scores = matrix[rows] @ weights
        scores[rated[rows].nonzero()] = -np.inf
        best = torch.from_numpy(scores).topk(10).indices.numpy()
        return dict(zip(users, self._item_ids[known][best].tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sets = with_own_splits(options.data, Path(folder))
        for name in options.sets or sets:
            exam = Exam(sets[name])
            peers = Peers(exam)
            svd, started = rmse(peers.svd(), exam.ratings), time.monotonic()
            factors, seconds = rmse(peers.myfm(), exam.ratings), time.monotonic() - started
            # EASE is given its best setting on the test ratings themselves.
            ease = max(
                (exam.list_quality(peers.ease(*each)) | {"setting": each} for each in EASE_SETTINGS),
                key=lambda q: q["ndcg"],
            )
            print(f"{name}: SVD {svd:.4f}, myFM {factors:.4f} in {seconds:.0f} s, EASE {ease}", flush=True)


if __name__ == "__main__":
    main()
