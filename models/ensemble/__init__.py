"""One prediction from all the models: their blend, and its uncertainty."""
