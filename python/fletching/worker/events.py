"""Detectors and extractors."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, time
from typing import Any

import pyarrow as pa

from fletching.authoring import Definition
from fletching.events import Event
from fletching.worker import results
from fletching.worker.arguments import form_of
from fletching.worker.faults import Fault
from fletching.worker.functions import Defined

KEY, UNIT, START, ROW = "#key", "#unit", "#start", "#row"


class Watcher(Defined):
    section = "event_functions"

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        if len(self.function.positional) != 1:
            raise Fault("it takes the events, and then its options by keyword")
        self.publish(events=self.settings["events"] or None)

    def options(self, params: dict[str, Any]) -> dict[str, Any]:
        if unknown := set(params["options"] or ()) - set(self.function.options()):
            raise Fault(f"{self.name} has no option {min(unknown)}", "invalid")
        return self.function.settings(params)


def public(table: pa.Table) -> pa.Table:
    return table.select([name for name in table.column_names if not name.startswith("#")])


def events_of(table: pa.Table) -> list[Event]:
    return [Event(*row) for row in zip(*public(table).to_pydict().values(), strict=True)]


def groups_of(*keys: pa.ChunkedArray) -> dict[tuple[Any, ...], list[int]]:
    groups = defaultdict(list)
    for row, key in enumerate(zip(*(column.to_pylist() for column in keys), strict=True)):
        groups[key].append(row)
    return groups


def plain(value: Any) -> Any:
    if isinstance(value, date | time):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise Fault(f"the data of its event holds a {type(value).__name__}, which JSON cannot")


class Detector(Watcher):
    def watch(self, params: dict[str, Any], table: pa.Table) -> tuple[None, pa.Table]:
        events, numbers, options = events_of(table), table[ROW].to_pylist(), self.options(params)
        found: list[tuple[int, str]] = []
        for rows in groups_of(table[KEY]).values():
            found += self.detect({events[row]: numbers[row] for row in rows}, options)
        found.sort(key=lambda pair: pair[0])
        schema = pa.schema({ROW: pa.int64(), "data": pa.string()})
        return None, pa.table([[row for row, _ in found], [data for _, data in found]], schema=schema)

    def detect(self, rows: dict[Event, int], options: dict[str, Any]) -> Iterator[tuple[int, str]]:
        for item in self.function.call(list(rows), **options) or ():
            trigger, data = item if isinstance(item, tuple) and len(item) == 2 else (item, {})
            if not isinstance(trigger, Event) or trigger not in rows or not isinstance(data, Mapping):
                raise Fault("a detector yields one of the events that it was given, or a pair of that and a dict")
            yield rows[trigger], json.dumps(dict(data), default=plain)


class Extractor(Watcher):
    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        hints, parameter = self.function.hints, self.function.positional[0].name
        form = form_of(parameter, hints.get(parameter))
        self.form = form if form and form.is_table else None
        self.has_parts = isinstance(self.settings["type"], Mapping)
        schema = results.declared_schema(self.settings["type"], hints.get("return"), True)
        if not schema:
            raise Fault("it needs the type of its value: annotate its result, or give the decorator a type")
        self.schema = schema
        self.publish(schema=results.schema_text(schema))

    def watch(self, params: dict[str, Any], table: pa.Table) -> tuple[None, pa.Table]:
        # Sessions come in the order in which they began. The sort keeps each one's events in theirs.
        table = table.sort_by([(KEY, "ascending"), (START, "ascending")])
        groups, options = groups_of(table[KEY], table[UNIT]), self.options(params)
        if self.form:
            given = (self.form.of(public(table).take(rows)) for rows in groups.values())
        else:
            events = events_of(table)
            given = ([events[row] for row in rows] for rows in groups.values())
        values = [self.parts(self.function.call(one, **options)) for one in given]
        columns = {name: results.to_column([row[i] for row in values]) for i, name in enumerate(self.schema.names)}
        made = results.conform(pa.table(columns), self.schema, True)
        keys = table.select([KEY, UNIT]).take([rows[0] for rows in groups.values()])
        return None, pa.table([*keys.columns, *made.columns], names=[KEY, UNIT, *made.column_names])

    def parts(self, value: Any) -> list[Any]:
        names = self.schema.names
        if not self.has_parts or value is None:
            return [value] * len(names)
        if isinstance(value, Mapping) and set(value) <= set(names):
            return [value.get(name) for name in names]
        if isinstance(value, tuple | list) and len(value) == len(names):
            return list(value)
        raise Fault(f"it must return a dict or a tuple of {', '.join(names)}, not {value!r:.60}")
