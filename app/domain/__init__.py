"""Ids, ratings, descriptions and answers, by the same rules on every interface."""
