"""Failures that a user can act on. The API and the command line each render them in one place."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager


class TastegraphError(Exception):
    status = 500


class InvalidInput(TastegraphError, ValueError):
    status = 422


class Ambiguous(InvalidInput):
    """Input that can be read in more than one way."""


class OutsideScale(InvalidInput):
    """A rating that may well be right, where the scale is not."""


class TooLarge(InvalidInput):
    status = 413


class NotFound(TastegraphError):
    status = 404


class Busy(TastegraphError):
    status = 429


class Unavailable(TastegraphError):
    status = 503


class DatabaseAway(Exception):
    """The database does not answer in time, or is not whole."""


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Begin the message of any invalid input with where it was found."""
    try:
        yield
    except InvalidInput as error:
        raise type(error)(f"{place}: {error}") from None


def quoted(value: object) -> str:
    """A user's value, short and printable enough for a message."""
    text = repr(value[:100]) if isinstance(value, str) else reprlib.repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
