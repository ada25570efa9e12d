"""What the settings of every model have in common. This module imports nothing heavy."""

import math
from typing import ClassVar


class Section:
    """One table of a `--config` file. Its numbers are checked when it is made."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}
    _SHARES: ClassVar = frozenset(
        {"node_dropout", "dropout", "mlp_dropout", "edge_dropout", "thinned_share", "weight_average"}
    )
    _MAY_BE_ZERO: ClassVar = frozenset({"arr", "feature_hidden", "patience"})
    _MOST: ClassVar = {"hops": 4, "max_nodes_per_hop": 2000, "layers": 16, "rank": 256}

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) not in (int, float):
                continue
            if name in self._SHARES:
                if not 0 <= value < 1:
                    raise ValueError(f"{name} must be at least 0 and below 1")
            elif not math.isfinite(value) or value < 0 or (value == 0 and name not in self._MAY_BE_ZERO):
                raise ValueError(f"{name} must be {'0 or more' if name in self._MAY_BE_ZERO else 'above 0'}")
            elif value > self._MOST.get(name, math.inf):
                raise ValueError(f"{name} must be at most {self._MOST[name]}")
