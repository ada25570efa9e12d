"""Files of users or of items. The header names the id, an item's own fields, and then features."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from tastegraph.app.domain.descriptions import Edit, parse_categories, parse_features, parse_text
from tastegraph.app.domain.values import parse_id
from tastegraph.app.errors import InvalidInput, quoted
from tastegraph.app.files import cells as cell
from tastegraph.app.files import columns, movielens
from tastegraph.app.files.sources import Source
from tastegraph.app.files.table import Line, Outline, Report, Skipped, check_width

_ITEM_FIELDS: dict[str, tuple[tuple[str, ...], Callable[[str], object]]] = {
    "title": (
        ("title", "movietitle", "booktitle", "itemtitle", "name", "productname", "itemname"),
        lambda text: parse_text(cell.as_text(text)),
    ),
    "categories": (
        ("categories", "category", "genres", "genre"),
        lambda text: None if text == movielens.NO_GENRES else parse_categories(cell.as_list(text)) or None,
    ),
    "hidden": (("hidden", "ishidden"), cell.flag),
}
"""Each field's usual names, and how its cell is read."""
_CODE = re.compile(r"0\d+")
"""Digits with a leading zero are a code, such as a postcode, and not a quantity."""


@dataclass
class _Survey:
    """What all the values of a feature's column allow it to be."""

    objects: bool
    numbers: bool = True
    flags: bool = True
    certain_flags: bool = False
    """An `f` alone could be a sex."""
    lists: bool = False
    decimal_commas: bool = False

    def see(self, text: str) -> None:
        self.objects = self.objects and cell.as_object(text) is not None
        self.numbers = self.numbers and cell.number(text) is not None and not _CODE.fullmatch(text)
        self.decimal_commas = self.numbers and (self.decimal_commas or text.rfind(",") > text.rfind("."))
        self.flags = self.flags and (text in ("t", "f") or text.lower() in ("true", "false"))
        self.certain_flags = self.flags and (self.certain_flags or text != "f")
        self.lists = self.lists or cell.is_list(text)


class CatalogueFile:
    _header: list[str] | None

    def __init__(self, source: Source) -> None:
        self._kind, options = source.options.kind.removesuffix("s"), source.options
        self._layout = layout = None if options.columns else movielens.layout_of(source.name, self._kind)
        if layout:
            source = replace(
                source, options=options.model_copy(update={"encoding": options.encoding or layout.encoding})
            )
        self._table = source.table(2, layout.separator if layout else None)
        sample, self._first_line, self._header = self._table.sample, 0, None
        if layout or not sample:
            self._names = list(layout.columns if layout else [self._kind])
        elif options.columns:
            self._names = [name.strip() for name in options.columns.split(",")]
            if not sample[0][0] or (self._starts_with_header(sample) if options.header is None else options.header):
                self._first_line, self._header = sample[0]
        else:
            self._first_line, self._names = self._find_header(sample)
            self._header = self._names
        if (id := self._id_position(self._names)) is None:
            raise InvalidInput(f"--columns must name the {self._kind} column")
        found = {field: self._position(names) for field, (names, _) in _ITEM_FIELDS.items()}
        self._id, self._fields = id, {field: at for field, at in found.items() if at is not None}
        self._features = {
            at: name
            for at, name in enumerate(self._names)
            if at not in (self._id, *self._fields.values()) and name not in ("", "-")
        }
        if len(set(self._features.values())) < len(self._features):
            raise InvalidInput("two columns have the same name; rename one, or skip it with --columns")

    def describe_columns(self) -> str:
        named = [f"{role} = {self._names[at]!r}" for role, at in ({self._kind: self._id} | self._fields).items()]
        return ", ".join([*named, f"features = {list(self._features.values())}"])

    def outline(self) -> Outline:
        roles = self._features | {at: role for role, at in ({self._kind: self._id} | self._fields).items()}
        header, _, rows = self._table.outline(self._first_line, self._header, roles)
        return header, roles, list(map(self._layout.tidy, rows)) if self._layout else rows

    def rows(self, report: Report, skipped: Skipped) -> Iterator[tuple[int, Edit]]:
        surveys = self._survey()
        for line, cells in self._table.body(self._first_line, self._header, report, skipped):
            field = "row"
            try:
                cells = self._tidied(cells)
                # A missing value changes nothing, because an import never deletes.
                given = {at: text for at, text in enumerate(cells) if text not in cell.MISSING}
                fields, features = {}, dict[str, object]()
                for field, at in self._fields.items():
                    if at in given and (value := _ITEM_FIELDS[field][1](given[at])) is not None:
                        fields[field] = value
                field = "features"
                for at in filter(given.__contains__, surveys):
                    features |= self._read_features(self._features[at], given[at], surveys[at])
                fields[field] = parse_features({name: value for name, value in features.items() if value is not None})
                field = self._kind
                id = parse_id(cell.as_id(cells[self._id] if self._id < len(cells) else ""))
            except InvalidInput as error:
                skipped.reject(line, field, error)
            else:
                yield line, Edit(id, fields, merge_features=True)

    def _tidied(self, cells: list[str]) -> list[str]:
        cells = self._layout.tidy(cells) if self._layout else cells
        check_width(cells, len(self._names))
        if len(cells) == 1 < len(self._names):
            raise InvalidInput(f"{quoted(cells[0])} stands alone, like a note, where {len(self._names)} cells belong")
        return cells

    def _survey(self) -> dict[int, _Survey]:
        surveys = {at: _Survey(objects=columns.simplified(name) == "features") for at, name in self._features.items()}
        for _, cells in self._table.body(self._first_line, self._header) if surveys else ():
            with suppress(InvalidInput):
                for at, text in enumerate(self._tidied(cells)):
                    if at in surveys and text not in cell.MISSING:
                        surveys[at].see(text)
        return surveys

    def _read_features(self, name: str, text: str, column: _Survey) -> dict[str, object]:
        if column.objects:
            return cell.as_object(text) or {}
        if column.numbers:
            cell.refuse_ambiguous(text, self._table.separator, decimal_commas=column.decimal_commas)
            value = cell.number(text) or 0.0
            return {name: int(value) if value.is_integer() and abs(value) < 2**53 else value}
        read = cell.flag if column.certain_flags else cell.as_list if column.lists else cell.as_text
        return {name: read(text)}

    def _find_header(self, sample: list[Line]) -> Line:
        """The first row that names the id."""
        # A lone word above wider rows is a title, even if it is `Movie`.
        narrowest = min(max(len(cells) for _, cells in sample), 2)
        header = next(
            (row for row in sample if len(row[1]) >= narrowest and self._id_position(row[1]) is not None), None
        )
        if header is None:
            raise InvalidInput(
                f"no header names the {self._kind} column. Add one, or name the columns in order, such as "
                f"--columns {'item,title,categories' if self._kind == 'item' else 'user,age,-,country'}"
            )
        # Such a row may itself be data, as in `2,Game,Drama`.
        self._table.refuse_data_above(
            header[0], lambda cells: len(cells) >= min(len(header[1]), 3) or cells[0].isdigit()
        )
        if any(map(str.isdigit, header[1][:1])):
            raise InvalidInput(f"line {header[0]} looks like data, not a header; add one, or give --columns")
        return header

    def _starts_with_header(self, sample: list[Line]) -> bool:
        """With the columns given: by the names in it, or by a word above numbers where the id belongs."""
        first, at = sample[0][1], self._id_position(self._names)
        named = sum(
            columns.simplified(a) == columns.simplified(b) != "" for a, b in zip(first, self._names, strict=False)
        )
        above_numbers = [place for place in range(len(first)) if self._table.has_word_above_numbers(place)]
        if named or at in above_numbers or (at is not None and self._id_position(first[at : at + 1]) is not None):
            return True
        if len(sample) > 2 and above_numbers:
            raise InvalidInput(f"line {sample[0][0]} could be a header or data; give --header or --no-header")
        return False

    def _id_position(self, names: list[str]) -> int | None:
        plain = [at for at, name in enumerate(names) if columns.simplified(name) == "id"]
        positions = columns.named_roles(names).get(self._kind, plain)
        # In `id,name,artist` the id is the first, though `artist` could name an item elsewhere.
        if plain and not columns.simplified(names[positions[0]]).startswith(self._kind):
            positions = plain
        if len(positions) > 1:
            rivals = " or ".join(quoted(names[at]) for at in positions)
            raise InvalidInput(f"the {self._kind} could be {rivals}; name the columns in order with --columns")
        return positions[0] if positions else None

    def _position(self, wanted: tuple[str, ...]) -> int | None:
        names = [columns.simplified(name) for name in self._names]
        return next((names.index(name) for name in wanted if name in names and self._kind == "item"), None)
