"""Training is called from other people's programs. It neither changes their state nor depends on it."""

import subprocess
import sys
from pathlib import Path

import torch

from tastegraph.models.checkpoint import Checkpoint
from tests.models.conftest import STARS, train

FIRST_TRAINING = """
import random, threading, warnings
import numpy as np, torch
from tests.models.conftest import generate, train

def state():
    in_a_new_thread = []
    (thread := threading.Thread(target=lambda: in_a_new_thread.append(torch.get_num_threads()))).start()
    thread.join()
    return {
        "generators": (torch.get_rng_state().tolist(), str(np.random.get_state()), random.getstate()),
        "threads": (torch.get_num_threads(), in_a_new_thread, threading.active_count()),
        "warnings": list(warnings.filters),
        "gradients": torch.is_grad_enabled(),
    }

torch.set_num_threads(2)
torch.set_grad_enabled(False)
before = state()
train(generate(200, 80, 1000).ratings, seconds=0)
print([name for name, value in state().items() if value != before[name]])
"""


def test_the_first_training_in_a_process_leaves_it_as_it_was():
    done = subprocess.run(
        [sys.executable, "-c", FIRST_TRAINING], cwd=Path(__file__).parents[3], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "[]\n", "")


def test_the_seed_alone_decides_the_weights(seen):
    def trained(host_seed, seed):
        torch.manual_seed(host_seed)
        return Checkpoint(train(seen, which="gcmc", seed=seed), STARS).to_bytes()

    assert trained(1, 7) == trained(2, 7) != trained(1, 8)
