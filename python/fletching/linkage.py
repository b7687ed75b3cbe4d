"""Plans of entity resolution, and the decorators of their custom steps. docs/entities.md describes them.

    people = linkage.source("people", frame, key="pk")
    customers = people.clean(name="lower(people_name)").dedupe("name").resolve()
    table = fl.run(customers)
    fl.entities(customers).lookup_key("people", 17)

A step is a request for all its columns, so every method of a client that takes a request takes one.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fletching._json import encode
from fletching._reports import Listing, Record
from fletching._request import Asked, Features, Names, Request, Rows, fields_of
from fletching.authoring import Version, _define

if TYPE_CHECKING:
    from fletching._client import Client

__all__ = [
    "Entities",
    "Step",
    "deduper",
    "linker",
    "load",
    "location",
    "resolve",
    "resolver",
    "source",
    "step",
    "transformer",
]


class Step(Request):
    """One step, with all those beneath it. It never changes: each method returns a new one."""

    steps: dict[str, Any]
    data: dict[str, Any]

    def __init__(self, name: str, steps: Mapping[str, Any], data: Mapping[str, Any]) -> None:
        self.name, self.steps, self.data = name, dict(steps), dict(data)

    def to_dict(self) -> dict[str, Any]:
        return {"view": self.name, "steps": self.steps} | ({"data": self.data} if self.data else {})

    def to_json(self) -> str:
        """The plan, without its data or resources. It is a request, and `load` reads it."""
        return json.dumps({"view": self.name, "steps": self.steps}, indent=2, ensure_ascii=False)

    def request(self, features: Features, **request: Any) -> dict[str, Any]:
        """A request for features in which this step, and those beneath it, are sources."""
        plan = {name: it for name, it in self.to_dict().items() if name != "view"}
        return fields_of(
            plan if "links" in request else plan | {"source": self.name}, {"features": features, **request}
        )

    def then(self, type: str, /, *others: Step, name: str | None = None, **settings: Any) -> Step:
        """A step of any type, custom ones included, that reads this one and any others."""
        return step(type, self, *others, name=name, **settings)

    def select(self, *columns: str) -> Step:
        return self.then("select", columns=columns)

    def clean(self, columns: Mapping[str, str] | None = None, /, **more: str) -> Step:
        """Adds or replaces columns, each by an SQL expression."""
        return self.then("clean", columns={**(columns or {}), **more})

    def group(self, columns: Mapping[str, str] | None = None, /, **more: str) -> Step:
        """One row for each id, with an SQL aggregate for each column."""
        return self.then("group", columns={**(columns or {}), **more})

    def explode(self, max_combinations: int | None = None) -> Step:
        return self.then("explode", max_combinations=max_combinations)

    def dedupe(self, *columns: str, **settings: Any) -> Step:
        """Matches records that are equal in all these columns."""
        return self.then("naive_deduper", columns=columns, **settings)

    def link(self, other: Step, comparisons: Names | Sequence[Names], **settings: Any) -> Step:
        """Matches pairs that pass any SQL condition on `l` and `r`. A list of lists runs in rounds."""
        return self.then("deterministic", other, comparisons=comparisons, **settings)

    def link_weighted(self, other: Step, weights: Mapping[str, float], *, threshold: float, **settings: Any) -> Step:
        """Scores each pair by its share of the weights, which are given by SQL condition."""
        comparisons = [{"if": condition, "weight": weight} for condition, weight in weights.items()]
        return self.then("weighted", other, comparisons=comparisons, threshold=threshold, **settings)

    def match(self, other: Step | None = None, **settings: Any) -> Step:
        """The probabilistic model, within these records or between them and others."""
        return self.then("probabilistic", *([other] if other else []), **settings)

    def resolve(self, threshold: float | None = None, *, name: str | None = None) -> Step:
        """The entities that this model's edges make."""
        return resolve(self, thresholds=threshold, name=name)

    def entities(self, *sources: str) -> Step:
        """`root`, `leaf`, `key` and `source`, for some sources."""
        return self.then("entities", sources=sources or None)

    def records(self, *, merge: bool = False) -> Step:
        """The entities with their sources' columns."""
        return self.then("records", merge=merge)

    def lookup(self, *sources: str) -> Step:
        """Each root with a column of keys for each source."""
        return self.then("lookup", sources=sources or None)

    def entity_ids(self, source: str | None = None, *, name: str | None = None) -> Step:
        """One source's key column with each row's root."""
        return self.then("entity_ids", source=source, name=name)


def step(type: str, /, *inputs: Step | str, name: str | None = None, **settings: Any) -> Step:
    """A step of any type. An input may be the name of a source, a label or a configured step."""
    given = {"type": type, "from": [it.name if isinstance(it, Step) else it for it in inputs] or None, **settings}
    declared = json.loads(encode({key: value for key, value in given.items() if value is not None}))
    name = name or f"{type}_{hashlib.sha256(json.dumps(declared, sort_keys=True).encode()).hexdigest()[:8]}"
    steps, data = _merged(it for it in inputs if isinstance(it, Step))
    if steps.setdefault(name, declared) != declared:
        raise ValueError(f"two different steps are named {name!r}; rename one")
    return Step(name, steps, data)


def _merged(plans: Iterable[Step]) -> tuple[dict[str, Any], dict[str, Any]]:
    steps: dict[str, Any] = {}
    data: dict[str, Any] = {}
    for plan in plans:
        clashes = [name for name, it in plan.steps.items() if steps.setdefault(name, it) != it]
        clashes += [name for name, it in plan.data.items() if data.setdefault(name, it) is not it]
        if clashes:
            raise ValueError(f"two different steps or tables are named {clashes[0]!r}; rename one")
    return steps, data


def source(
    name: str,
    rows: Rows | Step | str | None = None,
    *,
    key: str | None = None,
    columns: Features | None = None,
    prefix: str | None = None,
) -> Step:
    """Records with ids made of their content. `rows` is a table, a location, or the name of the server's source."""
    inputs = [rows] if isinstance(rows, Step | str) else []
    made = step("source", *inputs, name=name, key=key, columns=columns, prefix=prefix)
    return made if inputs or rows is None else Step(name, made.steps, {name: rows})


def resolve(*models: Step, thresholds: float | Sequence[float] | None = None, name: str | None = None) -> Step:
    """The connected components of some models' edges."""
    return step("components", *models, name=name, thresholds=thresholds)


def load(plan: str | bytes, **data: Rows) -> Step:
    """Reads what `Step.to_json` wrote. The keywords give the tables of its sources again."""
    saved = json.loads(plan)
    if not isinstance(saved, dict) or set(saved) != {"view", "steps"}:
        raise ValueError('a saved plan is a JSON object with "view" and "steps"')
    return Step(saved["view"], saved["steps"], data)


class Entities:
    """Questions about resolvers, models or labels, by name or as steps, or else about entity_id features."""

    def __init__(self, client: Client, subjects: Sequence[Asked], request: Mapping[str, Any]) -> None:
        self._client = client
        self._names = [it.name if isinstance(it, Step) else it for it in subjects if _is_named(it)]
        steps, data = _merged(it for it in subjects if isinstance(it, Step))
        others = [it for it in subjects if not _is_named(it)]
        asked: Any = others[0] if len(others) == 1 and isinstance(others[0], Request | Mapping) else others or None
        self._request = fields_of(asked, request)
        for field, own in (("steps", steps), ("data", data)):
            if own:
                self._request[field] = own | dict(self._request.get(field, {}))

    def _ask(self, action: str, /, **body: object) -> Any:
        return self._client._act_on(f"entity_{action}", self._request, **body)

    def _only(self) -> Any:
        if len(self._names) != 1:
            raise ValueError("this needs exactly one step or label")
        return self._names[0]

    def models(self) -> dict[str, dict[str, Any]]:
        """What was chosen and trained, by feature or step. Each can be given back as options or settings."""
        request = self._request | ({"view": self._only()} if self._names else {})
        return dict(self._client._ask_about("entity_model", request))

    def lookup_key(self, source: str | None, key: object, to: Names | None = None) -> dict[str, list[str]]:
        """The keys, by source, of the entity that a key belongs to."""
        return dict(self._ask("lookup", entities=self._only(), of={"source": source, "key": key}, to=to)["keys"])

    def view(
        self, root: int | None = None, *, source: str | None = None, key: object = None, merge: bool = False
    ) -> Any:
        """The rows of one entity, by its root or by a key, as a pyarrow table."""
        of = None if key is None else {"source": source, "key": key}
        return _table(self._ask("view", entities=self._only(), root=root, of=of, merge=merge))

    def why(self, left: object, right: object, *, key: str | None = None) -> Any:
        """How a model judges two keys, each of which may be (source, key). A feature needs its `key` column."""
        pair = [{"source": it[0], "key": it[1]} if isinstance(it, tuple) else it for it in (left, right)]
        return _table(
            self._ask("why", model=self._only() if self._names else None, key=key, left=pair[0], right=pair[1])
        )

    def sample(self, n: int = 10, *, seed: int = 0, merge: bool = False) -> list[Any]:
        """Clusters of two or more leaves to judge, each a pyarrow table."""
        return [_table(it) for it in self._ask("sample", entities=self._names, n=n, seed=seed, merge=merge)]

    def judge(self, groups: Iterable[Iterable[int]], *, tag: str | None = None) -> Record:
        """Stores which of a sample's leaves are one thing."""
        return Record(self._client.action("entity_judge", {"groups": groups, "tag": tag}))

    def judgements(self, tag: str | None = None, *, remove: str | None = None) -> Listing:
        return Listing(self._client.action("entity_judgements", {"tag": tag, "remove": remove}))

    def evaluate(
        self,
        truth: str | Mapping[str, Any] | None = None,
        *,
        table: Rows | str | None = None,
        key: str | None = None,
        source: str | None = None,
        tag: str | None = None,
    ) -> Listing:
        """Precision, recall and F1, by the stored judgements or by `truth`, a feature that is equal within one thing.

        For resolvers, `table` has that column, the `key`, and the `source` if keys repeat between sources.
        """
        request = self._request
        if not isinstance(table, str | None):
            request, table = request | {"data": {**request.get("data", {}), "(truth)": table}}, "(truth)"
        given = None if truth is None else {"cluster": truth, "table": table, "key": key, "source": source}
        return Listing(self._client._act_on("entity_evaluate", request, entities=self._names, truth=given, tag=tag))


def _is_named(subject: object) -> bool:
    return isinstance(subject, Step) or (isinstance(subject, str) and "__" not in subject)


def _table(reply: Mapping[str, Any]) -> Any:
    return pa.table({name: [row[i] for row in reply["rows"]] for i, name in enumerate(reply["columns"])})


def _decorator(role: str, doc: str) -> Callable[..., Any]:
    def decorator(function: Any = None, /, *, version: Version = None, name: str | None = None) -> Any:
        return _define("method", function, role=role, version=version, name=name)

    decorator.__name__, decorator.__doc__ = role, doc
    return decorator


def transformer(
    function: Any = None, /, *, version: Version = None, name: str | None = None, columns: Any = None
) -> Any:
    """Defines a type of step that takes a table of records, and returns one with some of the same ids.

    Keyword-only parameters are its settings, or resources. Without a `version` it runs every time.
    `columns` gives the type of each column of the result; otherwise a trial on the first rows finds them.
    """
    return _define("method", function, role="transformer", version=version, name=name, columns=columns)


location = _decorator("location", "Defines a type of step that returns any table, for a source step to read.")
deduper = _decorator("deduper", "Defines a model that takes a table, and returns `left_id`, `right_id` and `score`.")
linker = _decorator("linker", "Defines a model that takes two tables, and returns `left_id`, `right_id` and `score`.")
resolver = _decorator(
    "resolver", "Defines a resolver that takes edges with their `input`, and returns `id` and `cluster`."
)
