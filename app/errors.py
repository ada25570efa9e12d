"""Failures that a user can act on. The API and the command line each render them in one place."""

import reprlib


class TastegraphError(Exception):
    status = 500


class InvalidInput(TastegraphError, ValueError):
    status = 422


class NotFound(TastegraphError):
    status = 404


class Unavailable(TastegraphError):
    status = 503


def quoted(value: object) -> str:
    """A user's value, short and printable enough for a message."""
    text = repr(value[:100]) if isinstance(value, str) else reprlib.repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
