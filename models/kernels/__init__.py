"""Compiled building blocks: sparse products and top-k."""
