"""What may describe a user or an item, by the same rules in requests and in files."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from tastegraph.app.errors import InvalidInput, naming, quoted

FeatureValue = float | str | list[str]

MAX_TEXT = 2000
MAX_FEATURES = 2000
MAX_CATEGORIES = 1000
_MAX_NUMBER = 1e30
_MOST_SHARED = 16
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class Description(NamedTuple):
    """A user has features only."""

    id: str
    features: dict[str, FeatureValue] | None = None
    title: str | None = None
    categories: list[str] | None = None
    hidden: bool = False

    def differs_from(self, other: "Description | None") -> bool:
        """To Python `True` equals 1, so equality alone would miss that change."""
        theirs = (other.features if other else None) or {}
        return self != other or any(
            isinstance(value, bool) != isinstance(theirs[name], bool) for name, value in (self.features or {}).items()
        )

    def model_features(self) -> Mapping[str, FeatureValue]:
        """An item's categories are side information too, under a name that no feature can have."""
        categories = _as_feature(self.categories) if self.categories else {}
        return self.features | categories if self.features else categories

    def compact(self) -> "Description":
        """Items that have the same categories share one list of them, which must not be changed."""
        return self._replace(categories=_as_feature(self.categories)[""]) if self.categories else self


def _as_feature(categories: list[str]) -> dict[str, list[str]]:
    """Long lists seldom repeat, and looking one up costs as much as reading it."""
    return _shared(*categories) if len(categories) <= _MOST_SHARED else {"": categories}


@lru_cache(2**12)
def _shared(*categories: str) -> dict[str, list[str]]:
    return {"": list(categories)}


class Edit(NamedTuple):
    """New values for some fields of a `Description`. The others stay as they are."""

    id: str
    fields: Mapping[str, object]
    merge_features: bool = False
    """Change only the features that are named, and remove those that are None."""

    def applied_to(self, stored: Description) -> Description:
        edited = stored._replace(**self.fields)  # type: ignore[arg-type]
        features = ((stored.features or {}) if self.merge_features else {}) | (edited.features or {})
        kept = {name: value for name, value in features.items() if value is not None}
        if len(kept) > MAX_FEATURES:
            raise InvalidInput(f"{quoted(self.id)} would have over {MAX_FEATURES:,} features, which is the limit")
        return Description(
            stored.id, kept or None, edited.title or None, edited.categories or None, bool(edited.hidden)
        )


def parse_text(value: object) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"{quoted(value)} is not text")
    if len(value) > MAX_TEXT:
        raise InvalidInput(f"it has {len(value):,} characters, and the limit is {MAX_TEXT:,}")
    if _UNSTORABLE.search(value):
        raise InvalidInput(f"{quoted(value)} holds a NUL or a lone surrogate; remove it")
    return value


def parse_categories(value: object) -> list[str]:
    if not isinstance(value, list):
        raise InvalidInput(f"categories are a list of text, not {quoted(value)}")
    if len(value) > MAX_CATEGORIES:
        raise InvalidInput(f"it has {len(value):,} categories, and the limit is {MAX_CATEGORIES:,}")
    return list(dict.fromkeys(filter(None, value if _plain_texts(value) else map(parse_category, value))))


def _plain_texts(values: Collection[Any]) -> bool:
    """Whether `parse_text` would pass them all. A request may hold millions, and this is several times as fast."""
    try:
        joined = "".join(values)
        joined.encode()
    except (TypeError, UnicodeEncodeError):
        return False
    return "\0" not in joined and (len(joined) <= MAX_TEXT or max(map(len, values)) <= MAX_TEXT)


def parse_category(value: object) -> str:
    return parse_text(str(value) if type(value) is int else value)


def parse_features(value: object) -> dict[str, FeatureValue | None]:
    """Each is a number, a category, a list of categories, or None if it is missing."""
    if not isinstance(value, dict):
        raise InvalidInput(f"features are an object of names and values, not {quoted(value)}")
    if len(value) > MAX_FEATURES:
        raise InvalidInput(f"there are {len(value):,} features, and the limit is {MAX_FEATURES:,}")
    features, plain_names = {}, _plain_texts(value)
    for name, given in value.items():
        try:
            if not (name if plain_names else parse_text(name)):
                raise InvalidInput("a feature needs a name")
            features[name] = _feature(given)
        except InvalidInput:
            # Only now, since naming each feature would cost ten times as much as checking it.
            with naming(quoted(name)):
                raise
    return features


def _feature(value: object) -> FeatureValue | None:
    if isinstance(value, int | float):
        if not abs(value) <= _MAX_NUMBER:
            raise InvalidInput(f"{quoted(value)} is not a finite number; write null if it is missing")
        return value
    if isinstance(value, dict):
        raise InvalidInput("a feature is a number, a category or a list of categories, not an object")
    if isinstance(value, list):
        return parse_categories(value)
    return None if value is None else parse_text(value)
