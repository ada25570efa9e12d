"""How processes begin and end."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable


def begin_in_background() -> None:
    """Give way to the server, leave Ctrl-C to the parent, and end when the parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(10)
    collect_rarely()
    when_parent_ends(lambda: os._exit(1))


def collect_rarely() -> None:
    """Rows come in batches of thousands, and by default the garbage collector would walk each batch again and again."""
    gc.set_threshold(100_000)


def when_parent_ends(action: Callable[[], object]) -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            action()

    threading.Thread(target=wait, daemon=True).start()
