"""Keyed hashes of ids, for what must be remembered about a user or an item that may be erased.

A pair's digest is the sum of its user's and its item's, which SQL can compute. Each has 62 bits, so the sum fits.
"""

import hashlib

from tastegraph.app.storage.revisions import State


def digest(state: State, kind: str, id: str) -> int:
    """`kind` is `user` or `item`."""
    hashed = hashlib.blake2b(id.encode(), digest_size=8, key=state.secret.encode(), person=kind.encode())
    return int.from_bytes(hashed.digest()) >> 2


def of_rating(state: State, user: str, item: str) -> tuple[int, int, int]:
    """The pair's, the user's and the item's. A delete of any of the three removes the rating."""
    of_user, of_item = digest(state, "user", user), digest(state, "item", item)
    return of_user + of_item, of_user, of_item
