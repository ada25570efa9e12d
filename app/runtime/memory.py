"""When garbage is collected, and when freed memory goes back to the system."""

import ctypes
import gc


def collect_rarely() -> None:
    """Rows come in batches of thousands, and by default the garbage collector would walk each batch again and again."""
    gc.set_threshold(100_000)


def shorten_collections() -> None:
    """For a worker that has loaded its data. A full collection stalls every request.

    Freezing spares it the ids. It still walks the result cache, and by default the requests in flight alone would
    bring one on several times a second.
    """
    gc.freeze()
    gc.set_threshold(2000, 10, 100)


def give_back() -> None:
    """glibc keeps what each thread has freed for that thread, which after a model is hundreds of megabytes."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))
