"""Live error: a sample of the arriving ratings, each against what the model predicts without it."""

import random
from collections import deque
from collections.abc import Sequence

import numpy as np

from tastegraph.app.domain.values import Rating
from tastegraph.app.live.mirror import Mirror
from tastegraph.app.live.view import View
from tastegraph.app.runtime.metrics import Metrics
from tastegraph.models.data.history import History

SAMPLES_A_SECOND = 10


class LiveError:
    """Only the worker that took a rating looks at it, so none is counted twice."""

    def __init__(self, mirror: Mirror, metrics: Metrics) -> None:
        self._mirror, self._metrics = mirror, metrics
        self._requests: deque[Sequence[Rating]] = deque(maxlen=SAMPLES_A_SECOND)

    def offer(self, ratings: Sequence[Rating]) -> None:
        self._requests.append(ratings)

    async def measure(self) -> None:
        if self._requests:
            self._compare(self._requests.popleft(), await self._mirror.fresh())

    def _compare(self, request: Sequence[Rating], view: View) -> None:
        """The user's other ratings in the same request arrived no earlier, so they are left out too."""
        sample, keys = random.choice(request), view.item_keys
        if (user := view.user_keys.get(sample.user)) is None or sample.item not in keys:
            return
        unseen = (keys[row.item] for row in request if row.user == sample.user and row.item in keys)
        history = History(view.graph, user).without(*unseen)
        guess = view.lists.predictor.rate_for(history, np.array([keys[sample.item]]))[0]
        self._metrics.sampled.inc()
        self._metrics.squared_error.inc((guess - sample.rating) ** 2)
