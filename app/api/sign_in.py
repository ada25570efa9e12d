"""Links that sign in to the dashboard. Each holds a token that stands for the admin key for a while, not the key."""

import hmac
import time

_HOURS = 12


def link(url: str, admin_key: str) -> str:
    """The token is in the fragment, which a browser sends to no server."""
    return f"{url}/#/overview?token={_token(admin_key.encode(), b'%d' % (time.time() + _HOURS * 3600)).decode()}"


def is_valid(token: bytes, admin_key: bytes) -> bool:
    expiry, dot, _ = token.partition(b".")
    return bool(dot) and hmac.compare_digest(token, _token(admin_key, expiry)) and time.time() < int(expiry)


def _token(admin_key: bytes, expiry: bytes) -> bytes:
    return expiry + b"." + hmac.digest(admin_key, b"sign-in " + expiry, "sha256")[:20].hex().encode()
