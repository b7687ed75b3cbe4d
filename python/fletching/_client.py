"""The client."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import pyarrow as pa

from fletching._calls import Download
from fletching._connection import Connection, Upload
from fletching._event_logs import EventLog
from fletching._json import encode
from fletching._prepared import Prepared
from fletching._reports import Diagnosis, Listing, Plan, Record, Resolution
from fletching._request import Asked, Feature, Names, Request, Rows, as_dict, fields_of
from fletching._stream import Stream, read_whole
from fletching._tables import Output, converter
from fletching._waiting import Progress, is_watched
from fletching.errors import FletchingError, RequestError
from fletching.linkage import Entities

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

__all__ = ["Client", "connect"]

Pem = bytes | str | os.PathLike[str]


def connect(
    url: str,
    token: str | None = None,
    *,
    progress: bool | None = None,
    tls_root_certs: Pem | None = None,
    cert_chain: Pem | None = None,
    private_key: Pem | None = None,
) -> Client:
    """Connects to a server, such as grpc://127.0.0.1:8815. The token defaults to FLETCHING_TOKEN.

    For grpc+tls://, `tls_root_certs` are those who may have signed the server's certificate, and `cert_chain` and
    `private_key` are the client's own, for mutual TLS. Each is a PEM file's path or its bytes.
    """
    token = os.environ.get("FLETCHING_TOKEN") if token is None else token
    given = {"tls_root_certs": tls_root_certs, "cert_chain": cert_chain, "private_key": private_key}
    tls = {name: it if isinstance(it, bytes) else Path(it).read_bytes() for name, it in given.items() if it is not None}
    if "://" not in url:
        url = f"grpc+tls://{url}" if tls else f"grpc://{url}"
    if tls and not url.startswith("grpc+tls://"):
        raise RequestError("certificates need a URL that starts with grpc+tls://")
    if ("cert_chain" in tls) != ("private_key" in tls):
        raise RequestError("mutual TLS needs both cert_chain and private_key")
    return Client(Connection(url, token, None, **tls), progress)


class Client:
    """What `local` and `connect` return. Threads can share one.

    `features` is a name, a `Feature`, a list of those, or a whole request. The keywords beside it are those
    of `Request`, and any other is an option. `progress` says whether long runs show a bar.
    """

    def __init__(self, connection: Connection, progress: bool | None) -> None:
        self._connection = connection
        self.progress = is_watched() if progress is None else progress
        # A wrong address or token shows here, and not at the first request.
        self.engines()

    @property
    def url(self) -> str:
        """What other processes give to `connect`."""
        return self._connection.url

    @property
    def pid(self) -> int | None:
        """The process of a local server."""
        return self._connection.server.pid if self._connection.server else None

    @overload
    def run(self, features: Asked = None, *, output: Literal["arrow"] = "arrow", **request: Any) -> pa.Table: ...
    @overload
    def run(self, features: Asked = None, *, output: Literal["pandas"], **request: Any) -> pd.DataFrame: ...
    @overload
    def run(self, features: Asked = None, *, output: Literal["polars"], **request: Any) -> pl.DataFrame: ...
    def run(self, features: Asked = None, *, output: Output = "arrow", **request: Any) -> Any:
        """Computes features, and returns them as one table."""
        convert = converter(output)
        with self._connection.attached(fields_of(features, request)) as fields:
            progress = self._follow(fields)
            table = read_whole(Download(self._connection, encode(fields), whole=True), progress)
        return convert(table)

    def stream(self, features: Asked = None, **request: Any) -> Stream:
        """Plans a request, and yields its groups as they become ready. They may lie on different rows."""
        return Stream(self._connection, fields_of(features, request), self.progress)

    def prepare(self, features: Asked = None, *, schema: Any = None, **request: Any) -> Prepared:
        """Returns a request to call many times.

        `schema`, a pyarrow schema or a dict of types, is what the rows of live calls are converted to. With it the
        request is planned now. Without it, that happens at the first call with each set of columns and types.
        """
        return Prepared(self, fields_of(features, request), None if schema is None else pa.schema(schema))

    def upload(self, table: Rows) -> Upload:
        """Sends a table once, for use in the `data` or `At` of many requests."""
        return self._connection.upload(table)

    def write(
        self,
        features: Asked = None,
        *,
        to: str,
        mode: Literal["create", "replace", "append"] | None = None,
        **request: Any,
    ) -> Record:
        """Has the server write a result to one of its `destinations`. Returns the `rows` written."""
        return Record(self._act_on("write", fields_of(features, request), destination=to, mode=mode))

    def explain(self, features: Asked = None, **request: Any) -> Plan:
        """Plans a request without running it."""
        return Plan(self._ask_about("explain", fields_of(features, request)))

    def diagnose(self, features: Asked = None, **request: Any) -> Diagnosis:
        """Says how each feature resolves. A wrong request is part of the answer, and raises nothing."""
        return Diagnosis(self._ask_about("diagnose", fields_of(features, request)))

    def resolve(self, feature: str | Feature | Mapping[str, Any], **fields: Any) -> Resolution:
        """Says which group serves one feature, or why none does. The keywords are those of `Feature`."""
        spec = {"name": feature} if isinstance(feature, str) else as_dict(feature)
        more = Feature(spec.get("name", ""), **fields).to_dict()
        options = spec.get("options", {}) | more.get("options", {})
        return Resolution(self.action("resolve", spec | more | {"options": options}))

    def groups(
        self,
        name: str | None = None,
        *,
        search: str | None = None,
        engine: str | None = None,
        version_contains: str | None = None,
    ) -> Listing:
        """The feature groups. `name` is looked for within names, and `search` in descriptions too."""
        found = self._act("groups", name=name, search=search, engine=engine, version_contains=version_contains)
        return Listing(found, ["name", "patterns", "features", "description"])

    def engines(self, name: str | None = None, *, search: str | None = None, available_only: bool = False) -> Listing:
        return Listing(self._act("engines", name=name, search=search, available_only=available_only))

    def extenders(self, name: str | None = None, *, search: str | None = None, wraps: str | None = None) -> Listing:
        return Listing(self._act("extenders", name=name, search=search, wraps=wraps))

    def sources(self, name: str | None = None, *, search: str | None = None) -> Listing:
        """The sources and saved views. `search` looks in column names too."""
        found = self._act("sources", name=name, search=search)
        return Listing(found, ["name", "format", "columns", "keys", "time", "error"])

    def destinations(self) -> Listing:
        """Where `write` may write."""
        return Listing(self._act("destinations"))

    def runs(self, run_id: str | None = None, *, why: bool = False) -> Listing:
        """The recent runs, latest first, with what ran and what came from the store. `why` says what had changed."""
        found = self._act("runs", id=run_id, why=why)
        return Listing(found, ["id", "status", "seconds", "rows", "tree", "warnings", "error"])

    def requests(self) -> Listing:
        """The calls under way, oldest first. An operator sees everyone's."""
        return Listing(self._act("requests"))

    def cancel(self, run_id: str) -> Listing:
        """Cancels the calls with an id from `requests`, which is the `run_id` of a request that gave one."""
        return Listing(self._act("cancel", id=run_id))

    def stored(self) -> Record:
        """What the store holds: `results`, `labels` and `artifacts`."""
        return Record(self._act("store_list"))

    def label(
        self,
        name: str,
        features: Asked = None,
        *,
        overwrite: bool = False,
        keys: Names | None = None,
        time: str | None = None,
        **request: Any,
    ) -> Record:
        """Keeps a result under a name, by which later requests can use it as a source with these keys and time."""
        fields = fields_of(features, request)
        return Record(self._act_on("store_label", fields, name=name, overwrite=overwrite, keys=keys, time=time))

    def prune(self, keep: Iterable[Asked] | Request = (), *, all: bool = False, dry_run: bool = False) -> Record:
        """Removes the stored results that no request in `keep` uses, or `all`. Labels and artifacts always stay."""
        requests: Iterable[Any] = [keep] if isinstance(keep, str | Mapping | Feature | Request) else keep
        with ExitStack() as stack:
            kept = [stack.enter_context(self._connection.attached(fields_of(it, {}))) for it in requests]
            return Record(self._act("store_prune", keep=kept, all=all, dry_run=dry_run))

    def remove(self, *, label: str | None = None, artifact: str | None = None) -> None:
        """Removes a label or an artifact from the store."""
        self._act("store_remove", label=label, artifact=artifact)

    def events(self, log: str, *, data: Mapping[str, Rows] | None = None, **filters: Any) -> EventLog:
        """An event log of the configuration, or its events that pass some filters. `data` replaces its source."""
        return EventLog(self, log, data or {}, filters)

    def entities(self, *subjects: Asked, **request: Any) -> Entities:
        """Looks into, judges and scores steps, the names of steps or labels, or entity_id features."""
        return Entities(self, subjects, request)

    def action(self, name: str, body: object = None) -> Any:
        """Calls any of the server's actions, and returns its JSON."""
        return self._connection.act(name, {} if body is None else body)

    def close(self) -> None:
        """Cancels what is running, and stops a local server. Tables that were returned stay valid."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<fletching.Client {self.url}{', closed' if self._connection.closed else ''}>"

    def _act(self, action: str, progress: Progress | None = None, /, **body: object) -> Any:
        return self._connection.act(action, {name: it for name, it in body.items() if it is not None}, progress)

    def _ask_about(self, action: str, fields: Mapping[str, Any]) -> Any:
        with self._connection.attached(fields) as request:
            return self.action(action, request)

    def _act_on(self, action: str, fields: Mapping[str, Any], /, **body: object) -> Any:
        with self._connection.attached(fields) as request:
            return self._act(action, self._follow(request), request=request, **body)

    def _follow(self, request: dict[str, Any]) -> Progress | None:
        """Names a request's run, so that a bar can ask how far it is."""
        if not self.progress:
            return None
        run_id = request.setdefault("run_id", os.urandom(6).hex())

        def position() -> tuple[str, int, int | None]:
            # The run itself reports a server that is lost.
            with suppress(FletchingError):
                for run in self.runs(run_id):
                    titles = (step.title for step in run.steps or () if step.status == "running")
                    return next(titles, "waiting"), run.rows, run.total_rows if run.total_rows >= 0 else None
            return "planning", 0, None

        return Progress(position)
