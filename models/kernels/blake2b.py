"""BLAKE2b with a 128-bit digest (RFC 7693), for kernels. Calling hashlib millions of times would stall a worker."""

import numpy as np
from numpy.typing import NDArray

from tastegraph.models.kernels.compiling import kernel

Words = NDArray[np.uint64]
Word = np.uint64

BLOCK_BYTES = 128

_IV = np.array(
    [
        *(0x6A09E667F3BCC908, 0xBB67AE8584CAA73B, 0x3C6EF372FE94F82B, 0xA54FF53A5F1D36F1),
        *(0x510E527FADE682D1, 0x9B05688C2B3E6C1F, 0x1F83D9ABFB41BD6B, 0x5BE0CD19137E2179),
    ],
    np.uint64,
)
_PARAMETERS = np.uint64(0x01010010)
"""No key, and 16 bytes of digest."""
_ORDERS = (
    "0123456789abcdef ea489fd61c02b753 b8c052fdae367194 7931dcbe265a40f8 905724afe1bc683d "
    "2c6a0b834d75fe19 c51fed4a0763928b db7ec13950f4862a 6fe9b308c2d714a5 a2847615fb9e3cd0"
)
_SIGMA = np.array([[int(digit, 16) for digit in order] for order in (_ORDERS.split() * 2)[:12]], np.uint8)


@kernel
def blake2b(state: Words, message: Words, length: int) -> None:
    """Leaves the digest in the first two of the eight words of `state`.

    `message` is `length` bytes as little-endian words, followed by zeros to the end of a block.
    """
    for word in range(8):
        state[word] = _IV[word]
    state[0] ^= _PARAMETERS
    for done in range(0, max(length, 1), BLOCK_BYTES):
        _compress(state, message, done // 8, min(done + BLOCK_BYTES, length), done + BLOCK_BYTES >= length)


@kernel
def _compress(h: Words, m: Words, at: int, count: int, last: bool) -> None:
    v0, v1, v2, v3, v4, v5, v6, v7 = h[0], h[1], h[2], h[3], h[4], h[5], h[6], h[7]
    v8, v9, va, vb = _IV[0], _IV[1], _IV[2], _IV[3]
    vc, vd, ve, vf = _IV[4] ^ np.uint64(count), _IV[5], ~_IV[6] if last else _IV[6], _IV[7]
    first = np.uint64(at)
    for r in range(12):
        v0, v4, v8, vc = _mix(v0, v4, v8, vc, m[first + _SIGMA[r, 0]], m[first + _SIGMA[r, 1]])
        v1, v5, v9, vd = _mix(v1, v5, v9, vd, m[first + _SIGMA[r, 2]], m[first + _SIGMA[r, 3]])
        v2, v6, va, ve = _mix(v2, v6, va, ve, m[first + _SIGMA[r, 4]], m[first + _SIGMA[r, 5]])
        v3, v7, vb, vf = _mix(v3, v7, vb, vf, m[first + _SIGMA[r, 6]], m[first + _SIGMA[r, 7]])
        v0, v5, va, vf = _mix(v0, v5, va, vf, m[first + _SIGMA[r, 8]], m[first + _SIGMA[r, 9]])
        v1, v6, vb, vc = _mix(v1, v6, vb, vc, m[first + _SIGMA[r, 10]], m[first + _SIGMA[r, 11]])
        v2, v7, v8, vd = _mix(v2, v7, v8, vd, m[first + _SIGMA[r, 12]], m[first + _SIGMA[r, 13]])
        v3, v4, v9, ve = _mix(v3, v4, v9, ve, m[first + _SIGMA[r, 14]], m[first + _SIGMA[r, 15]])
    for word, change in enumerate((v0 ^ v8, v1 ^ v9, v2 ^ va, v3 ^ vb, v4 ^ vc, v5 ^ vd, v6 ^ ve, v7 ^ vf)):
        h[word] ^= change


@kernel
def _mix(a: Word, b: Word, c: Word, d: Word, x: Word, y: Word) -> tuple[Word, Word, Word, Word]:
    a += b + x
    d = _rotated(d ^ a, 32)
    c += d
    b = _rotated(b ^ c, 24)
    a += b + y
    d = _rotated(d ^ a, 16)
    c += d
    return a, _rotated(b ^ c, 63), c, d


@kernel
def _rotated(word: Word, bits: int) -> Word:
    return word >> np.uint64(bits) | word << np.uint64(64 - bits)
