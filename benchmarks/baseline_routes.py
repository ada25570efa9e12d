"""The HTTP baselines: a route that does nothing, and one around implicit's ALS.

python -m benchmarks.baseline_routes PORT [RATINGS]
"""

import sys
from pathlib import Path

import numpy as np
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from scipy import sparse

from benchmarks.datasets import read


class Constant(BaseModel):
    rating: float


class Entry(BaseModel):
    item: str
    score: float


class Listed(BaseModel):
    items: list[Entry]


def empty() -> FastAPI:
    app = FastAPI()

    @app.get("/predict")
    async def predict() -> Constant:
        return Constant(rating=3)

    return app


def als(path: Path) -> FastAPI:
    from implicit.cpu.als import AlternatingLeastSquares

    app, rows = FastAPI(), read(path)
    (user_ids, users), (item_ids, items) = (np.unique([row[at] for row in rows], return_inverse=True) for at in (0, 1))
    rated = sparse.csr_matrix((np.ones(len(rows), np.float32), (users, items)))
    model = AlternatingLeastSquares(factors=64, num_threads=1, random_state=0)
    model.fit(rated, show_progress=False)
    keys, names = {id: key for key, id in enumerate(user_ids.tolist())}, item_ids.tolist()

    @app.get("/recommend/{user}")
    async def recommend(user: str, k: int = 10) -> Listed:
        best, scores = (each.tolist() for each in model.recommend(keys[user], rated[keys[user]], N=k))
        return Listed(items=[Entry(item=names[item], score=score) for item, score in zip(best, scores, strict=True)])

    return app


if __name__ == "__main__":
    application = als(Path(sys.argv[2])) if sys.argv[2:] else empty()
    uvicorn.run(application, port=int(sys.argv[1]), loop="uvloop", http="httptools", access_log=False)
