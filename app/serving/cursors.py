"""Cursors. Each carries all that the next page needs, so any replica can serve it."""

import base64
import struct
import zlib
from collections.abc import Sequence

import numpy as np

from tastegraph.app.errors import InvalidInput
from tastegraph.app.storage.ratings import Position

MAX_SERVED = 1000

_POSITION = struct.Struct(">qii")
_UNREADABLE = "send the next_cursor of the page before, unchanged"


def after_position(position: Position) -> str:
    return _text(_POSITION.pack(*position))


def read_position(cursor: str) -> Position:
    try:
        return Position(*_POSITION.unpack(_bytes(cursor)))
    except (ValueError, struct.error):
        raise InvalidInput(_UNREADABLE) from None


def after_items(served: Sequence[int]) -> str | None:
    """The gaps between the sorted keys, a byte plane at a time, so that a thousand fit easily in a URL."""
    if len(served) >= MAX_SERVED:
        return None
    keys = np.array([0, *sorted(served)], "<u4")
    packer = zlib.compressobj(wbits=9, memLevel=3)
    return _text(packer.compress((keys[1:] - keys[:-1]).view(np.uint8).reshape(-1, 4).T.tobytes()) + packer.flush())


def read_items(cursor: str) -> list[int]:
    try:
        inflater = zlib.decompressobj()
        planes = np.frombuffer(inflater.decompress(_bytes(cursor), 4 * MAX_SERVED), np.uint8).reshape(4, -1)
        if inflater.eof:
            served: list[int] = planes.T.copy().view("<u4").cumsum().tolist()
            return served
    except (ValueError, zlib.error):
        pass
    raise InvalidInput(_UNREADABLE)


def _text(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _bytes(text: str) -> bytes:
    return base64.urlsafe_b64decode(text + "==")
