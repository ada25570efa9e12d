"""Predicted ratings and top-k lists from GC-MC, IGMC and a factor model."""
