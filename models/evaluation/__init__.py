"""Measuring models: metrics, baselines, and the gate that a new version must pass."""
