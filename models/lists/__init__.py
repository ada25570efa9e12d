"""Top-k lists, similar items and the reasons for them."""
