"""Many answers at once, as Arrow tables."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as arrow

from tastegraph.app.domain.answers import Prediction
from tastegraph.app.domain.fields import MAX_BATCH, as_json
from tastegraph.app.domain.values import parse_id
from tastegraph.app.errors import InvalidInput, quoted
from tastegraph.app.files.columns import named_roles
from tastegraph.app.files.frames import as_arrow, is_frame
from tastegraph.app.live.view import View
from tastegraph.app.serving.requests import Ordering, PredictRequest
from tastegraph.app.storage.database import in_groups
from tastegraph.models.config import ModelName

_TEXT, _NUMBER = arrow.string(), arrow.float64()
_PREDICTIONS = arrow.schema(
    dict.fromkeys(Prediction.model_fields, _NUMBER)
    | dict.fromkeys(("user", "item", "model"), _TEXT)
    | dict.fromkeys(("user_known", "item_known"), arrow.bool_())
    | {"interval": arrow.list_(_NUMBER, 2), "version": arrow.int32()}
)
_LISTS = arrow.schema({"user": _TEXT, "rank": arrow.int32(), "item": _TEXT, "score": _NUMBER, "rating": _NUMBER})


class ManyPredictions(NamedTuple):
    pairs: Any
    """Pairs of ids, or a frame with a column of users and one of items."""
    model: ModelName

    def answer(self, view: View) -> arrow.Table:
        groups = in_groups(_checked_pairs(self.pairs), MAX_BATCH)
        return _table(
            _PREDICTIONS, (vars(row) for group in groups for row in PredictRequest(group, self.model).answer(view))
        )


class EveryonesLists(NamedTuple):
    options: Ordering

    def answer(self, view: View) -> arrow.Table:
        lists = (self.options.request(user).answer(view) for user in sorted(view.user_keys))
        rows = (
            {"user": each.user, "rank": rank, **vars(entry)}
            for each in lists
            for rank, entry in enumerate(each.items, 1)
        )
        return _table(_LISTS, rows)


def _table(schema: arrow.Schema, rows: Iterable[dict[str, Any]]) -> arrow.Table:
    return arrow.Table.from_batches((arrow.RecordBatch.from_pylist(group, schema) for group in in_groups(rows)), schema)


def _checked_pairs(pairs: Any) -> Iterator[tuple[str, str]]:
    if not (is_frame(pairs) or isinstance(pairs, Iterable)):
        raise InvalidInput(f"pairs: give pairs of ids or a data frame, not a {type(pairs).__name__}")
    for number, pair in enumerate(_pairs_in(as_arrow(pairs)) if is_frame(pairs) else pairs):
        try:
            user, item = _ids_in(pair)
        except (KeyError, TypeError, ValueError):
            raise InvalidInput(f"pairs[{number}]: {quoted(pair)} is not a user and an item") from None
        try:
            ids = parse_id(user), parse_id(item)
        except InvalidInput as error:
            raise InvalidInput(f"pairs[{number}]: {error}") from None
        yield ids


def _ids_in(pair: Any) -> list[object]:
    ids = [pair["user"], pair["item"]] if isinstance(pair, dict) else [pair] if isinstance(pair, str) else pair
    return list(map(as_json, ids))


def _pairs_in(table: arrow.Table) -> Iterator[tuple[object, object]]:
    roles = named_roles(table.column_names)
    if any(len(roles.get(role, ())) != 1 for role in ("user", "item")):
        raise InvalidInput(f"pairs: name one column user and one item, among {quoted(table.column_names)}")
    for batch in table.to_batches(MAX_BATCH):
        yield from zip(*(batch[roles[role][0]].to_pylist() for role in ("user", "item")), strict=True)
