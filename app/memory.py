"""Handing freed memory back to the system."""

import ctypes


def give_back() -> None:
    """glibc keeps what each thread has freed for that thread, which after a model is hundreds of megabytes."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))
