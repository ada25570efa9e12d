"""How processes begin and end."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable

from tastegraph.app.runtime.memory import collect_rarely


def begin_in_background() -> None:
    """Give way to the server, leave Ctrl-C to the parent, and end when the parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(10)
    collect_rarely()
    when_parent_ends(lambda: os._exit(1))


def when_parent_ends(action: Callable[[], object]) -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            action()

    threading.Thread(target=wait, daemon=True).start()
