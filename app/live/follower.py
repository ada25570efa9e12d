"""A view for callers that have no event loop to keep one fresh."""

import torch

from tastegraph.app.live.view import Active, View
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.revisions import read_state


class Follower:
    def __init__(self, database: Database, device: torch.device) -> None:
        self._database, self._device = database, device
        with database.read() as connection:
            self._view = View.read(connection, device, Active())

    def fresh(self) -> View:
        """It holds every write that was committed before this call."""
        with self._database.read() as connection:
            if read_state(connection).token != self._view.state.token:
                if isinstance(update := self._view.read_update(connection, self._device), View):
                    self._view = update
                else:
                    self._view.apply(update)
        return self._view
