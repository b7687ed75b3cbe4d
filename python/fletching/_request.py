"""Typed pieces of a request. docs/requests.md describes each field, and a plain dict will do for any of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import date, timedelta
from typing import Any, Literal, Protocol, Self, TypeAlias

from fletching._json import A_TABLE_NEEDS_A_NAME, Part

__all__ = ["At", "Feature", "Filter", "Link", "Request", "TimeRange"]


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class _Lazy(Protocol):
    def collect(self) -> Any: ...


class _Uploaded(Protocol):
    handle: str


# A pandas, Polars or PyArrow table, a dict of columns, one row as a dict, or a list of rows.
Rows: TypeAlias = _ArrowStream | _Lazy | Mapping[str, Any] | Sequence[Mapping[str, Any]]
Data: TypeAlias = Mapping[str, Rows | _Uploaded | str]
Names: TypeAlias = str | Sequence[str]
Features: TypeAlias = "str | Feature | Iterable[str | Feature | Mapping[str, Any]]"
Asked: TypeAlias = "Features | Request | Mapping[str, Any] | None"


class _Open(Part):
    """A part whose other keywords are options."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({fields})"


class Feature(_Open):
    """One feature. Other keywords are its own options: `Feature("amount__cumsum", order_by="ts")`."""

    def __init__(
        self,
        name: str,
        *,
        alias: str | None = None,
        expr: str | None = None,
        type: str | None = None,
        source: str | None = None,
        in_features: Features | None = None,
        domain: str | None = None,
        feature_group: str | None = None,
        engine: str | None = None,
        checks: str | Mapping[str, Any] | Iterable[str | Mapping[str, Any]] | None = None,
        data_access_handle: str | None = None,
        column_index: int | None = None,
        description: str | None = None,
        group_options: Mapping[str, Any] | None = None,
        context_options: Mapping[str, Any] | None = None,
        propagate_context_keys: Iterable[str] | None = None,
        inherit_context_keys: Iterable[str] | None = None,
        options: Mapping[str, Any] | None = None,
        **more_options: Any,
    ) -> None:
        self.name, self.alias, self.expr, self.type, self.source = name, alias, expr, type, source
        self.in_features, self.column_index, self.description = in_features, column_index, description
        self.domain, self.feature_group, self.engine = domain, feature_group, engine
        self.data_access_handle, self.checks = data_access_handle, _listed(checks)
        self.group_options, self.context_options = group_options, context_options
        self.propagate_context_keys, self.inherit_context_keys = propagate_context_keys, inherit_context_keys
        self.options = {**(options or {}), **more_options} or None


@dataclass(frozen=True)
class Filter(Part):
    """Keeps the rows whose `column` passes a test: `Filter.at_least("amount", 0)`."""

    column: str
    type: Literal["min", "max", "range", "equal", "regex", "categorical_inclusion"]
    value: Any = None
    _: KW_ONLY
    values: Sequence[Any] | None = None
    min: Any = None
    max: Any = None
    min_exclusive: bool | None = None
    max_exclusive: bool | None = None

    @classmethod
    def at_least(cls, column: str, value: Any) -> Self:
        return cls(column, "min", value)

    @classmethod
    def above(cls, column: str, value: Any) -> Self:
        return cls(column, "min", value, min_exclusive=True)

    @classmethod
    def at_most(cls, column: str, value: Any) -> Self:
        return cls(column, "max", value)

    @classmethod
    def below(cls, column: str, value: Any) -> Self:
        return cls(column, "max", value, max_exclusive=True)

    @classmethod
    def between(cls, column: str, low: Any, high: Any, *, max_exclusive: bool = False) -> Self:
        return cls(column, "range", min=low, max=high, max_exclusive=max_exclusive)

    @classmethod
    def equal(cls, column: str, value: Any) -> Self:
        return cls(column, "equal", value)

    @classmethod
    def matches(cls, column: str, pattern: str) -> Self:
        """Keeps text in which an RE2 pattern occurs."""
        return cls(column, "regex", pattern)

    @classmethod
    def one_of(cls, column: str, values: Iterable[Any]) -> Self:
        """Keeps these values. None among them admits nulls."""
        if isinstance(values, str):
            raise TypeError(f"give a list of values, such as [{values!r}]")
        listed = sorted(values, key=repr) if isinstance(values, set | frozenset) else list(values)
        return cls(column, "categorical_inclusion", values=listed)


@dataclass(frozen=True)
class Link(Part):
    """How the rows of two sources belong together: `Link("left", "tx", "users", on="user_id")`."""

    type: Literal["inner", "left", "right", "outer", "append", "union", "asof"]
    left: str
    right: str
    on: Names | None = None
    _: KW_ONLY
    left_on: Names | None = None
    right_on: Names | None = None
    validate: Literal["many_to_one", "one_to_many", "one_to_one"] | None = None
    left_time_column: str | None = None
    right_time_column: str | None = None
    direction: Literal["backward", "forward", "nearest"] | None = None
    tolerance: str | timedelta | float | None = None
    allow_exact_matches: bool | None = None
    coerce_time_columns: bool | None = None


@dataclass(frozen=True, eq=False)
class At(Part):
    """Asks for features as they were known at the time of each row of a table.

    `source` is that table or a source's name. For live calls leave it out: each batch takes its place.
    """

    source: Rows | _Uploaded | str | None = None
    _: KW_ONLY
    on: Names | None = None
    time_column: str | None = None
    timezone: str | None = None
    allow_exact_matches: bool | None = None


@dataclass(frozen=True)
class TimeRange(Part):
    """From `start` up to, but not including, `end`."""

    start: date | str | None = None
    end: date | str | None = None
    column: str | None = None


class Request(_Open):
    """A whole request. Every method that takes features takes these keywords too, and the others are options."""

    def __init__(
        self,
        features: Features | None = None,
        *,
        data: Data | None = None,
        at: At | Mapping[str, Any] | None = None,
        source: str | None = None,
        filters: Filter | Iterable[Filter | Mapping[str, Any]] | None = None,
        links: Link | Iterable[Link | Mapping[str, Any]] | None = None,
        event_time: TimeRange | Mapping[str, Any] | None = None,
        valid_time: TimeRange | Mapping[str, Any] | None = None,
        view: str | None = None,
        with_: Mapping[str, Request | Mapping[str, Any] | Sequence[str | Feature]] | None = None,
        event_filter: Mapping[str, Any] | None = None,
        steps: Mapping[str, Mapping[str, Any]] | None = None,
        artifacts: Mapping[str, Any] | None = None,
        cache: bool | None = None,
        engines: Names | None = None,
        parallelism: int | None = None,
        column_ordering: Literal["request_order", "alphabetical"] | None = None,
        data_access_handle: str | None = None,
        run_id: str | None = None,
        options: Mapping[str, Any] | None = None,
        **more_options: Any,
    ) -> None:
        self.features, self.filters, self.links, self.engines = map(_listed, (features, filters, links, engines))
        self.data, self.at, self.source, self.view, self.with_ = data, at, source, view, with_
        self.event_time, self.valid_time, self.data_access_handle = event_time, valid_time, data_access_handle
        self.steps, self.artifacts, self.cache, self.run_id = steps, artifacts, cache, run_id
        self.parallelism, self.column_ordering, self.event_filter = parallelism, column_ordering, event_filter
        self.options = {**(options or {}), **more_options} or None


def fields_of(asked: Asked, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a request. Keywords replace those of a whole request, and add to its options and data."""
    if not isinstance(asked, Request | Mapping):
        return Request(asked, **keywords).to_dict()
    whole, more = as_dict(asked), Request(**keywords).to_dict()
    return whole | more | {name: {**whole[name], **more[name]} for name in {"options", "data"} & set(whole) & set(more)}


def as_dict(part: Part | Mapping[str, Any]) -> dict[str, Any]:
    return part.to_dict() if isinstance(part, Part) else dict(part)


def _listed(items: Any) -> list[Any] | None:
    if items is None:
        return None
    if hasattr(type(items), "columns"):
        raise TypeError(A_TABLE_NEEDS_A_NAME)
    return [items] if isinstance(items, str | Part | Mapping) else list(items)
