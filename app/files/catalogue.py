"""Files of users or of items. The header names the id, an item's title and categories, and then features."""

import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from tastegraph.app.descriptions import Edit, FeatureValue, parse_categories, parse_features, parse_text
from tastegraph.app.errors import InvalidInput, quoted
from tastegraph.app.files import cells as cell
from tastegraph.app.files import columns, movielens
from tastegraph.app.files.delimited import SAMPLE_LINES, DelimitedFile, Line, refuse_data_above
from tastegraph.app.values import parse_id

_TITLES = ("title", "movietitle", "booktitle", "itemtitle", "name", "productname", "itemname")
_CATEGORIES = ("categories", "category", "genres", "genre")
_CODE = re.compile(r"0\d+")
"""Digits with a leading zero are a code, such as a postcode, and not a quantity."""


class CatalogueFile:
    _header: list[str] | None

    def __init__(self, path: Path, kind: str, *, column_option: str | None = None, encoding: str | None = None) -> None:
        self._kind, self._layout = kind, None if column_option else movielens.layout_of(path, kind)
        if self._layout:
            self._file = DelimitedFile(path, encoding or self._layout.encoding, 2, self._layout.separator)
        else:
            self._file = DelimitedFile(path, encoding, min_width=2)
        sample = list(islice(self._file.rows(), SAMPLE_LINES))
        self._first_line, self._header = 0, None
        if self._layout:
            self._names = list(self._layout.columns)
        elif column_option:
            self._names = [name.strip() for name in column_option.split(",")]
            if self._starts_with_header(sample):
                self._first_line, self._header = sample[0]
        else:
            self._first_line, self._names = self._find_header(sample)
            self._header = self._names
        self._id = self._id_position(self._names)
        if self._id is None:
            raise InvalidInput(f"--columns must name the {kind} column")
        self._title, self._categories = (self._position(names) for names in (_TITLES, _CATEGORIES))
        self._features = {
            at: name
            for at, name in enumerate(self._names)
            if at not in (self._id, self._title, self._categories) and name not in ("", "-")
        }
        if len(set(self._features.values())) < len(self._features):
            raise InvalidInput("two columns have the same name; rename one, or skip it with --columns")

    def describe_columns(self) -> str:
        roles = {self._kind: self._id, "title": self._title, "categories": self._categories}
        named = [f"{role} = {self._names[at]!r}" for role, at in roles.items() if at is not None]
        return ", ".join([*named, f"features = {list(self._features.values())}"])

    def rows(self, report: Callable[[float], None] | None = None) -> Iterator[Edit]:
        assert self._id is not None
        readers = self._feature_readers()
        for line, cells in self._body(report):
            with cell.at(line, "row"):
                cell.check_width(cells, len(self._names))
            cells += [""] * (len(self._names) - len(cells))
            # A missing value changes nothing, because an import never deletes.
            given = {at: text for at, text in enumerate(cells) if text not in cell.MISSING}
            fields: dict[str, object] = {}
            if self._title in given:
                with cell.at(line, "title"):
                    fields["title"] = parse_text(given[self._title])
            if self._categories in given and given[self._categories] != movielens.NO_GENRES:
                with cell.at(line, "categories"):
                    fields["categories"] = parse_categories(_split(given[self._categories]))
            with cell.at(line, "features"):
                values = {name: readers[at](given[at]) for at, name in self._features.items() if at in given}
                fields["features"] = parse_features(values)
            with cell.at(line, self._kind):
                id = parse_id(cells[self._id])
            yield Edit(id, fields, merge_features=True)

    def _body(self, report: Callable[[float], None] | None = None) -> Iterator[Line]:
        for line, cells in self._file.rows(report):
            if line > self._first_line and cells != self._header:
                with cell.at(line, "row"):
                    tidied = self._layout.tidy(cells) if self._layout else cells
                yield line, tidied

    def _feature_readers(self) -> dict[int, Callable[[str], FeatureValue]]:
        """A column holds numbers only if every value in it is one, and lists if any value has a `|`."""
        numeric, listed = set(self._features), set()
        for _, cells in self._body() if self._features else ():
            for at, text in enumerate(cells):
                if at in numeric and text not in cell.MISSING and (cell.number(text) is None or _CODE.fullmatch(text)):
                    numeric.remove(at)
                if "|" in text:
                    listed.add(at)
        return {at: self._number if at in numeric else _split if at in listed else str for at in self._features}

    def _number(self, text: str) -> float:
        cell.refuse_ambiguous(text, self._file.separator)
        value = float(text.replace(",", "."))
        return int(value) if value.is_integer() and abs(value) < 2**53 else value

    def _find_header(self, sample: list[Line]) -> Line:
        """The first row that names the id."""
        header = next((row for row in sample if self._id_position(row[1]) is not None), None)
        if header is None:
            raise InvalidInput(
                f"no header names the {self._kind} column. Add one, or name the columns in order, such as "
                f"--columns {'item,title,categories' if self._kind == 'item' else 'user,age,-,country'}"
            )
        # Such a row may itself be data, as in `2,Game,Drama`.
        refuse_data_above(sample, header, lambda cells: len(cells) >= min(len(header[1]), 3) or cells[0].isdigit())
        if any(map(str.isdigit, header[1][:1])):
            raise InvalidInput(f"line {header[0]} looks like data, not a header; add one, or give --columns")
        return header

    def _starts_with_header(self, sample: list[Line]) -> bool:
        """With the columns given, only the id column can tell: by its name, or by a word above numbers."""
        at = self._id_position(self._names)
        ids = [cells[at] for _, cells in sample[:20] if at is not None and at < len(cells)]
        words_over_numbers = len(ids) > 1 and not any(map(str.isdigit, ids[0])) and all(map(str.isdigit, ids[1:]))
        return words_over_numbers or self._id_position(ids[:1]) is not None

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


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split("|")]
