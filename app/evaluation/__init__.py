"""Measuring models on ratings that they have not seen."""
