"""From ratings to a whole model, within a time budget."""
