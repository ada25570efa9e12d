"""The range that ratings lie in."""

from typing import NamedTuple


class Scale(NamedTuple):
    low: float
    high: float

    @property
    def liked(self) -> float:
        """The lowest rating that counts as liked, less a margin for rounding to float32."""
        return self.low + (0.7 - 1e-6) * (self.high - self.low)

    def holds(self, rating: float) -> bool:
        return self.low <= rating <= self.high

    def __str__(self) -> str:
        return f"{self.low:.12g}:{self.high:.12g}"
