"""Feature functions, groups and generators."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from fletching.authoring import Definition
from fletching.worker import results, state
from fletching.worker.arguments import forms_of
from fletching.worker.faults import Fault
from fletching.worker.functions import STATE, Defined, Function

ANY_NUMBER = -1


class OnColumns:
    """A function whose positional parameters take a feature's inputs."""

    def __init__(self, function: Function, default: str = "pyarrow.Array") -> None:
        self.function = function
        self.forms = forms_of(function.positional, function.hints, default)
        if not self.forms:
            raise Fault("it has no positional parameter to take an input; a @generator makes rows of its own")
        self.by_value = self.forms[0].is_value
        if any(form.is_value != self.by_value for form in self.forms):
            raise Fault("it takes both columns and single values; put options after a *, as in f(x, *, limit: int)")
        self.takes_rest = function.positional[-1].kind is function.positional[-1].VAR_POSITIONAL
        self.takes_all = len(self.forms) == 1 and self.forms[0].is_table

    def __call__(self, params: dict[str, Any], table: pa.Table, **more: Any) -> Any:
        keywords, start = self.function.settings(params) | more, params["inputs"]
        inputs = self.split(table.select(range(start)))
        for name, count in params["references"] or ():
            if count and (form := self.function.reference(name)):
                keywords[name] = form.of(table.select(range(start, start + count)))
            start += count
        forms = [self.forms[min(i, len(self.forms) - 1)] for i in range(len(inputs))]
        arguments = [form.of(columns) for form, columns in zip(forms, inputs, strict=True)]
        if not self.by_value:
            return self.function.call(*arguments, **keywords)
        strict = [i for i, form in enumerate(forms) if not form.takes_none]
        return [
            None if None in row and any(row[i] is None for i in strict) else self.function.call(*row, **keywords)
            for row in zip(*arguments, strict=True)
        ]

    def split(self, table: pa.Table) -> list[pa.Table]:
        """One table for each argument. An input of several parts has them side by side."""
        columns = range(table.num_columns)
        if self.takes_all:
            return [table]
        if self.takes_rest or len(columns) == len(self.forms):
            return [table.select([i]) for i in columns]
        names = table.column_names
        runs = itertools.groupby(columns, lambda i: names[i].rpartition("~")[0] or i)
        inputs = [table.select(list(run)) for _, run in runs]
        if len(inputs) != len(self.forms):
            raise Fault(f"it takes {len(self.forms)} input(s), but is given {', '.join(names[:10])}", "invalid")
        return inputs


class Feature(Defined):
    section = "groups"

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.apply = OnColumns(self.function)
        self.learn = (
            OnColumns(Function(self.settings["fit"]), self.apply.forms[0].name) if self.settings["fit"] else None
        )
        if bool(self.learn) != any(p.name == STATE for p in self.function.keywords):
            raise Fault("fit= and a keyword-only parameter `state` go together, as in f(x, *, state)")
        self.declared = results.declared_schema(
            self.settings["type"], self.function.hints.get("return"), self.apply.by_value
        )
        options = self.function.options()
        if self.learn:
            options = {name: o | {"fit_only": True} for name, o in self.learn.function.options().items()} | options
        self.publish(
            "domain",
            "overrides",
            options=list(options.values()),
            rowwise=bool(self.settings["rowwise"] or self.apply.by_value),
            fitted=bool(self.learn),
            schema=results.schema_text(self.declared),
            **(self.operation(options) if definition.kind == "group" else self.named()),
        )

    def named(self) -> dict[str, Any]:
        names, given = [p.name for p in self.function.positional], self.settings["inputs"]
        if not re.fullmatch(r"[^~<>]+", self.name):
            raise Fault("it needs a name without ~; give one with name=")
        if given is None or isinstance(given, Mapping):
            if unknown := set(given or ()) - set(names):
                raise Fault(f"its inputs name {', '.join(sorted(unknown))}, which is not a positional parameter")
            if self.apply.takes_rest:
                raise Fault(f"*{names[-1]} names no feature; list them with inputs=")
            inputs = [(given or {}).get(name, name) for name in names]
        else:
            inputs = [given] if isinstance(given, str) else list(given)
        if not inputs or (len(inputs) != len(names) and not (self.apply.takes_all or self.apply.takes_rest)):
            raise Fault(f"it lists {len(inputs)} input(s) for {len(names)} parameter(s)")
        if self.name not in inputs:
            return {"names": [self.name], "inputs": inputs}
        # It takes the place of the column that it reads.
        inputs = [{"name": name, "feature_group": "source"} if name == self.name else name for name in inputs]
        return {"names": [self.name], "inputs": inputs, "overrides": [*self.settings["overrides"], "source"]}

    def operation(self, options: dict[str, Any]) -> dict[str, Any]:
        patterns = self.settings["patterns"] or [self.name]
        for pattern in patterns:
            if "__" in pattern:
                raise Fault(f'its pattern {pattern!r} is only what follows the last "__" of a name, so it has none')
            if unknown := set(re.findall(r"\{(\w+)\}", pattern)) - set(options):
                raise Fault(f"its pattern has {{{min(unknown)}}}, which must be a keyword-only parameter, after a *")
        any_number = self.apply.takes_all or self.apply.takes_rest
        return {"patterns": patterns, "arity": ANY_NUMBER if any_number else len(self.apply.forms)}

    def run(self, params: dict[str, Any], table: pa.Table, planned: pa.Schema | None) -> pa.Table:
        fitted = {STATE: state.decode(params["state"])} if self.learn else {}
        return results.to_result(self.apply(params, table, **fitted), table, planned)

    def compute(self, params: dict[str, Any], table: pa.Table) -> tuple[None, pa.Table]:
        planned = results.read_schema(params["schema"])
        result = results.conform(self.run(params, table, planned), planned, self.declared is not None)
        return None, result.combine_chunks()

    def trial(self, params: dict[str, Any], table: pa.Table) -> tuple[dict[str, Any], None]:
        """Finds the result's types. They are only a guess where a column has no value."""
        result = self.run(params, table if table.num_rows else results.invented_rows(table.schema), None)
        sure = all(column.null_count < len(column) for column in result.columns)
        return {"schema": results.schema_text(results.inferred_schema(result)), "sure": sure}, None

    def fit(self, params: dict[str, Any], table: pa.Table) -> tuple[Any, None]:
        assert self.learn
        return state.encode(self.learn(params, table)), None


class Generator(Defined):
    section = "groups"

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        if self.function.positional or not self.settings["columns"]:
            raise Fault("a generator lists its columns, and takes only options, after a *")
        options = list(self.function.options().values())
        self.publish("domain", names=self.settings["columns"], options=options, generates=True)

    def generate(self, params: dict[str, Any], _: None) -> tuple[None, pa.Table]:
        table = results.to_table(self.function.call(**self.function.settings(params)))
        if missing := [name for name in self.settings["columns"] if name not in table.column_names]:
            raise Fault(f"it did not return its column {missing[0]}, only {', '.join(table.column_names[:10])}")
        return None, table.select(self.settings["columns"])
