"""The mathematics. It knows arrays and indices, and nothing of ids, HTTP or databases."""
