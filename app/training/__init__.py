"""A training run, the worker that takes jobs, the gate's verdict and stored checkpoints."""
