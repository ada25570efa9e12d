"""The descriptions and the links of an import."""

import json
from collections.abc import Iterable
from itertools import groupby

from sqlalchemy import Column, Connection, Select, Text, case, func, select, union_all

from tastegraph.app.descriptions import Description, Edit
from tastegraph.app.storage import tables
from tastegraph.app.storage.catalogue import Kind, apply_edits
from tastegraph.app.storage.database import bulk_load, in_groups, upsert
from tastegraph.app.storage.revisions import Revision
from tastegraph.app.storage.staging import Counts, create_missing, fill, temporary

_ROWS_AT_ONCE = 2000


class StagedDescriptions:
    def __init__(self, connection: Connection, kind: Kind, edits: Iterable[tuple[int, Edit]]) -> None:
        self._connection, self._kind = connection, kind
        self._staged = staged = temporary(f"staged_{kind.name}s", Column("id", tables.Id), Column("fields", Text))
        self._changing = temporary(f"changing_{kind.name}s")
        fill(connection, staged, ((line, edit.id, json.dumps(edit.fields)) for line, edit in edits))
        self._changing.create(connection)

        query = select(staged, *kind.described_by).outerjoin(kind.table, kind.table.c.id == staged.c.id)
        rows = connection.execute(query.order_by(staged.c.id, staged.c.line).execution_options(yield_per=_ROWS_AT_ONCE))
        added = updated = unchanged = repeated = 0
        by_id = ((id, list(own)) for id, own in groupby(rows, lambda row: row[1]))
        for group in in_groups(by_id, _ROWS_AT_ONCE):
            changing: list[tuple[int]] = []
            for id, own in group:
                stored = Description(*own[0][3:]) if own[0][3] else None
                edited = stored or Description(id)
                for row in own:
                    edited = _edit(id, row.fields).applied_to(edited)
                added, repeated = added + (stored is None), repeated + len(own) - 1
                if edited.differs_from(stored):
                    updated += stored is not None
                    changing += ((row.line,) for row in own)
                else:
                    unchanged += 1
            bulk_load(connection, self._changing, changing)
        self.counts = Counts(added, updated, unchanged, repeated)

    def merge(self, revision: Revision) -> None:
        row = self._staged.c
        query = select(row.id, row.fields).where(row.line.in_(select(self._changing))).order_by(row.line)
        rows = self._connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE))
        apply_edits(self._connection, revision, self._kind, (_edit(*row) for row in rows))


def _edit(id: str, fields: str) -> Edit:
    return Edit(id, json.loads(fields), merge_features=True)


class StagedLinks:
    """Links have no direction, and one from a node to itself says nothing."""

    def __init__(self, connection: Connection, kind: Kind, links: Iterable[tuple[int, str, str]]) -> None:
        self._connection, self._kind = connection, kind
        self._staged = temporary(f"staged_{kind.name}_links", Column("one", tables.Id), Column("other", tables.Id))
        fill(connection, self._staged, ((line, *sorted(ends)) for line, *ends in links))
        row = self._staged.c
        pairs, keyed = select(row.one, row.other).where(row.one != row.other).distinct(), self._keyed().subquery()
        stored = (keyed.c.source == kind.links.c.source) & (keyed.c.target == kind.links.c.target)
        rows, distinct, unchanged = (
            connection.execute(select(func.count()).select_from(source)).scalar_one()
            for source in (self._staged, pairs.subquery(), keyed.join(kind.links, stored))
        )
        self.counts = Counts(distinct - unchanged, 0, unchanged, rows - distinct)

    def merge(self, revision: Revision) -> None:
        connection, row, links = self._connection, self._staged.c, self._kind.links
        mentions = union_all(*(select(end.label("id"), row.line) for end in (row.one, row.other)))
        create_missing(connection, revision, self._kind, mentions.subquery())
        statement = upsert(connection.dialect.name, links).from_select(["source", "target"], self._keyed())
        if connection.execute(statement.on_conflict_do_nothing().execution_options(preserve_rowcount=True)).rowcount:
            revision.reload = True

    def _keyed(self) -> Select[int, int]:
        """The links whose ends both exist, as they are stored."""
        row, one, other = self._staged.c, self._kind.table.alias(), self._kind.table.alias()
        ends = ((one.c.key, other.c.key, "source"), (other.c.key, one.c.key, "target"))
        return (
            select(*(case((one.c.key < other.c.key, low), else_=high).label(name) for low, high, name in ends))
            .join_from(self._staged, one, one.c.id == row.one)
            .join(other, other.c.id == row.other)
            .where(row.one != row.other)
            .distinct()
        )
