"""Ratings, the live graph and side information, as arrays of indices."""
