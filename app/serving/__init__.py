"""Requests by id: scoring, explaining, cursors and search."""
