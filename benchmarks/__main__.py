"""Every speed and size benchmark, in turn. Run it on an idle machine.

OMP_NUM_THREADS=1 python -m benchmarks DATA [--plots docs]
"""

import argparse
from pathlib import Path

from benchmarks import imports, routes, size, speed, time_to_accuracy
from benchmarks.datasets import standard

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--plots", type=Path, default=Path(), help="The folder for latency.png and growth.png.")
parser.add_argument("--trained", help="As for benchmarks.routes, which is then spared twenty minutes of training.")
options = parser.parse_args()
speed.main(["--ratings", str(standard(options.data)["ml-100k"].train)])
time_to_accuracy.main([str(options.data)])
trained = ["--trained", options.trained] if options.trained else []
routes.main([str(options.data), "--plot", str(options.plots / "latency.png"), *trained])
imports.main([str(options.data)])
size.main(["--plot", str(options.plots / "growth.png")])
