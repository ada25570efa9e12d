"""Rebuild the starter model, from MovieTweetings and generated graphs.

python -m starter movietweetings-100k/ratings.dat
"""

import argparse
import math
from pathlib import Path

import numpy as np

from starter.training import train_starter
from tastegraph.app.commands.terminal import progress_bar
from tastegraph.app.files.ratings import read_ratings
from tastegraph.models.checkpoint import Checkpoint
from tastegraph.models.data.ratings import Ratings
from tastegraph.models.data.scale import Scale
from tastegraph.models.ensemble.ensemble import Ensemble
from tastegraph.models.igmc import starter
from tastegraph.models.model import Model
from tastegraph.models.optimisation.budget import Budget
from tastegraph.models.registry import INDUCTIVE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", type=Path)
    parser.add_argument("--pairs", type=int, default=2_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(starter.__file__).with_name(starter.FILE_NAME))
    options = parser.parse_args()
    _, users, items, values, *_ = zip(*read_ratings(options.ratings), strict=True)
    real = Ratings.of(np.unique(users, return_inverse=True)[1], np.unique(items, return_inverse=True)[1], values)
    with progress_bar("Training") as report:
        model = train_starter(real, options.pairs, Budget(math.inf, report), options.seed)
    options.out.write_bytes(Checkpoint(Model(Ensemble({INDUCTIVE: model})), Scale(0, 1)).to_bytes())


if __name__ == "__main__":
    main()
