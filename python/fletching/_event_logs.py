"""Asks about an event log."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa

from fletching._reports import Record
from fletching._request import _listed
from fletching._tables import converter
from fletching.errors import RequestError

if TYPE_CHECKING:
    from fletching._client import Client

__all__ = ["Collection", "EventLog"]

Level = Literal["session", "player", "population"]


@dataclass(frozen=True)
class Collection:
    """Events or features, with the filter that chose each part of them. `+` puts one after another."""

    table: pa.Table
    filters: tuple[Mapping[str, Any], ...]

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def __add__(self, other: Collection) -> Collection:
        if self.table.column_names != other.table.column_names:
            raise RequestError("only collections with the same columns can be added")
        table = pa.concat_tables([self.table, other.table], promote_options="permissive")
        return Collection(table.replace_schema_metadata(), self.filters + other.filters)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def to_pandas(self) -> Any:
        return converter("pandas")(self.table)

    def split(self) -> dict[str, Collection]:
        """Events by their source, `game` and `generated`; the features of all levels by their level."""
        import pyarrow.compute as pc

        if "event_source" in self.table.column_names:
            parts = {name: pc.field("event_source") == name.upper() for name in ("game", "generated")}
        elif "feature_type" in self.table.column_names:
            sessions, players = (
                pc.coalesce(pc.field(name), pc.scalar("")) == "*" for name in ("session_id", "user_id")
            )
            parts = {"session": ~sessions, "player": sessions & ~players, "population": sessions & players}
        else:
            raise RequestError("this collection has one level; to split by level, ask for the features without one")
        return {name: Collection(self.table.filter(rows), self.filters) for name, rows in parts.items()}


class EventLog:
    """What `Client.events` returns. Keywords of its methods are further filters, which replace those of their name."""

    def __init__(self, client: Client, name: str, data: Mapping[str, Any], filters: Mapping[str, Any]) -> None:
        self._client, self.name, self.filters = client, name, dict(filters)
        self._handles, self._uploads = client._connection.attach({"data": data})

    def __repr__(self) -> str:
        return f"<EventLog {self.name} {self.filters}>"

    def ids(self, of: Literal["session", "player"] = "session", **filters: Any) -> list[str]:
        return list(self._ask("event_ids", filters, of=of))

    def dates(self, **filters: Any) -> tuple[datetime, datetime] | None:
        """The times of the first and the last event, if there are any."""
        ends = self._ask("event_dates", filters)
        return (datetime.fromisoformat(ends["min"]), datetime.fromisoformat(ends["max"])) if ends["min"] else None

    def versions(self, of: Literal["log", "app", "branch"] = "log", **filters: Any) -> list[str]:
        return list(self._ask("event_versions", filters, of=of))

    def raw(self, **filters: Any) -> Collection:
        """The game's own events."""
        return self._collection("raw", None, filters)

    def processed(self, **filters: Any) -> Collection:
        """The game's events and the generated ones."""
        return self._collection("processed", None, filters)

    def features(self, level: Level | None = None, names: Sequence[str] | None = None, **filters: Any) -> Collection:
        """One level, with a column for each feature; or all levels, with a row for each value."""
        return self._collection(level or "features", names, filters)

    def export(
        self,
        to: str,
        modes: str | Sequence[str] | None = None,
        *,
        features: Sequence[str] | None = None,
        mode: Literal["create", "replace", "append"] | None = None,
        zip: bool = False,
        dataset: str | None = None,
        cache: bool | None = None,
        **filters: Any,
    ) -> Record:
        """Has the server write some modes to one of its `destinations`. Returns the report."""
        settings = {"modes": modes, "features": _listed(features), "mode": mode, "dataset": dataset, "cache": cache}
        return Record(self._ask("export", filters, to=to, zip=zip, **settings))

    def _ask(self, action: str, filters: Mapping[str, Any], **fields: Any) -> Any:
        chosen = {name: value for name, value in {**self.filters, **filters}.items() if value is not None}
        return self._client._act(action, log=self.name, filter=chosen, **self._handles, **fields)

    def _collection(self, mode: str, names: Sequence[str] | None, filters: Mapping[str, Any]) -> Collection:
        found = self._ask("event_collection", filters, of=mode, features=_listed(names))
        return Collection(self._client.run(found["request"]), (found["filter"],))
