"""A view for callers that have no event loop to keep one fresh."""

import torch

from tastegraph.app.live.view import Active, View
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.revisions import read_state


class Follower:
    def __init__(self, database: Database, device: torch.device) -> None:
        self._database, self._device = database, device
        self._view: View | None = None

    def fresh(self) -> View:
        """It holds every write that was committed before this call."""
        with self._database.read() as connection:
            view = self._view or View.read(connection, self._device, Active())
            if read_state(connection).token != view.state.token:
                update = view.read_update(connection, self._device)
                # Ctrl-C may leave it half changed, and it must then be read afresh.
                self._view = None
                if isinstance(update, View):
                    view = update
                else:
                    view.apply(update)
            self._view = view
        return view
