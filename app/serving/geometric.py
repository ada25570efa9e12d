"""The stored graph, a pair's enclosing subgraph and the IGMC that reads it, for use with torch-geometric."""

import copy
from typing import NamedTuple, cast

import numpy as np
import torch
from scipy import sparse
from torch_geometric.data import Data, HeteroData

from tastegraph.app.live.view import View
from tastegraph.app.storage.database import Database
from tastegraph.app.storage.snapshot import Snapshot
from tastegraph.models.arrays import Ints
from tastegraph.models.ensemble.predictor import UNKNOWN
from tastegraph.models.igmc.network import IGMC
from tastegraph.models.igmc.starter import load_starter
from tastegraph.models.igmc.subgraph import extract
from tastegraph.models.registry import INDUCTIVE


class IGMCRequest:
    def answer(self, view: View) -> IGMC:
        model = copy.deepcopy(_igmc(view)).cpu()
        model.levels, model.foreign = model.levels_on(view.graph, view.state.scale), False
        return model


class SubgraphRequest(NamedTuple):
    user: str
    item: str

    def answer(self, view: View) -> Data:
        model, pair = _igmc(view), (view.user_keys.get(self.user, UNKNOWN), view.item_keys.get(self.item, UNKNOWN))
        levels = model.levels_on(view.graph, view.state.scale)
        return extract(view.graph, np.array(pair[:1]), np.array(pair[1:]), levels, model.config).to_data()


def read_graph(database: Database) -> HeteroData:
    """Nodes are numbered afresh, since deleted ones leave gaps among the keys."""
    with database.read() as connection:
        snapshot = Snapshot.read(connection, dated=True)
    data, keys = HeteroData(), {"user": sorted(snapshot.users), "item": sorted(snapshot.items)}

    def edge_index(*ends: tuple[str, Ints]) -> torch.Tensor:
        return torch.from_numpy(np.stack([np.searchsorted(keys[kind], nodes) for kind, nodes in ends]))

    sides = {"user": (snapshot.users, snapshot.nodes.users), "item": (snapshot.items, snapshot.nodes.items)}
    for kind, (described, information) in sides.items():
        data[kind].num_nodes, data[kind].id = len(described), [described[key].id for key in keys[kind]]
        if (links := sparse.coo_array(information.links)).nnz:
            data[kind, "links", kind].edge_index = edge_index((kind, links.row), (kind, links.col))
    rates, ratings = data["user", "rates", "item"], snapshot.ratings
    rates.edge_index = edge_index(("user", ratings.users), ("item", ratings.items))
    rates.rating, rates.time = torch.from_numpy(ratings.values), torch.from_numpy(snapshot.times)
    return data


def _igmc(view: View) -> IGMC:
    return cast(IGMC, view.active.model.ensemble.members.get(INDUCTIVE) or load_starter())
