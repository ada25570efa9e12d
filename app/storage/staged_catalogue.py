"""The descriptions and the links of an import."""

import json
from collections.abc import Iterable
from functools import cache, partial
from itertools import groupby

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Select,
    Text,
    case,
    delete,
    exists,
    func,
    or_,
    select,
    union_all,
)

from tastegraph.app.domain.descriptions import Description, Edit
from tastegraph.app.storage import tables, tombstones
from tastegraph.app.storage.catalogue import USERS, Kind, apply_edits
from tastegraph.app.storage.database import bulk_load, in_groups, upsert
from tastegraph.app.storage.revisions import Revision
from tastegraph.app.storage.staging import Counts, Stage, create_missing, fill, temporary

_ROWS_AT_ONCE = 2000
_ENDS = ("one", "other")


class StagedDescriptions:
    """A file re-creates a deleted item, but never describes an erased user."""

    def __init__(self, stage: Stage, kind: Kind, edits: Iterable[tuple[int, Edit]]) -> None:
        self._stage, self._kind, connection = stage, kind, stage.connection
        columns = Column("id", tables.Id), Column("fields", Text), Column("digest", BigInteger)
        self._staged = staged = temporary(f"staged_{kind.name}s", *columns)
        self._changing = temporary(f"changing_{kind.name}s")
        encoded = ((line, edit.id, json.dumps(edit.fields), stage.digest(kind, edit.id)) for line, edit in edits)
        fill(connection, staged, encoded)
        self._changing.create(connection)
        deleted = self._drop_erased()

        query = select(staged.c.line, staged.c.id, staged.c.fields, *kind.described_by)
        query = query.outerjoin(kind.table, kind.table.c.id == staged.c.id)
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
        self.counts = Counts(added, updated, unchanged, older=0, deleted=deleted, repeated=repeated)

    def merge(self, revision: Revision) -> None:
        connection, row = self._stage.connection, self._staged.c
        if self._stage.restore_deleted and self._kind is USERS:
            tombstones.forget(connection, revision, select(row.digest))
        elif self._stage.missed_a_delete(revision):
            self._drop_erased()
        query = select(row.id, row.fields).where(row.line.in_(select(self._changing))).order_by(row.line)
        rows = connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE))
        apply_edits(connection, revision, self._kind, (_edit(*row) for row in rows))

    def _drop_erased(self) -> int:
        if self._kind is not USERS or self._stage.restore_deleted:
            return 0
        erased = delete(self._staged).where(tombstones.covers(self._staged.c.digest))
        return self._stage.connection.execute(erased).rowcount


def _edit(id: str, fields: str) -> Edit:
    return Edit(id, json.loads(fields), merge_features=True)


class StagedLinks:
    """Links have no direction, and one from a node to itself says nothing.

    A file never links an erased user, nor a deleted item until that has been created again.
    """

    def __init__(self, stage: Stage, kind: Kind, links: Iterable[tuple[int, str, str]]) -> None:
        self._stage, self._kind, connection = stage, kind, stage.connection
        self._staged = temporary(
            f"staged_{kind.name}_links",
            *(Column(end, tables.Id) for end in _ENDS),
            *(Column(f"{end}_digest", BigInteger) for end in _ENDS),
        )
        digest, ordered = cache(partial(stage.digest, kind)), ((line, sorted(ends)) for line, *ends in links)
        fill(connection, self._staged, ((line, *ends, *map(digest, ends)) for line, ends in ordered))
        row, deleted = self._staged.c, self._drop_deleted()
        pairs, keyed = select(row.one, row.other).where(row.one != row.other).distinct(), self._keyed().subquery()
        stored = (keyed.c.source == kind.links.c.source) & (keyed.c.target == kind.links.c.target)
        rows, distinct, unchanged = (
            connection.execute(select(func.count()).select_from(source)).scalar_one()
            for source in (self._staged, pairs.subquery(), keyed.join(kind.links, stored))
        )
        self.counts = Counts(distinct - unchanged, 0, unchanged, older=0, deleted=deleted, repeated=rows - distinct)

    def merge(self, revision: Revision) -> None:
        connection, row, links = self._stage.connection, self._staged.c, self._kind.links
        if self._stage.restore_deleted:
            for end in _ENDS:
                tombstones.forget(connection, revision, select(row[f"{end}_digest"]).where(self._is_gone(end)))
        elif self._stage.missed_a_delete(revision):
            self._drop_deleted()
        mentions = union_all(*(select(end.label("id"), row.line) for end in (row.one, row.other)))
        create_missing(connection, revision, self._kind, mentions.subquery())
        statement = upsert(connection.dialect.name, links).from_select(["source", "target"], self._keyed())
        if connection.execute(statement.on_conflict_do_nothing().execution_options(preserve_rowcount=True)).rowcount:
            revision.reload = True

    def _drop_deleted(self) -> int:
        if self._stage.restore_deleted:
            return 0
        return self._stage.connection.execute(delete(self._staged).where(or_(*map(self._is_gone, _ENDS)))).rowcount

    def _is_gone(self, end: str) -> ColumnElement[bool]:
        deleted = tombstones.covers(self._staged.c[f"{end}_digest"])
        return (
            deleted if self._kind is USERS else deleted & ~exists().where(self._kind.table.c.id == self._staged.c[end])
        )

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
