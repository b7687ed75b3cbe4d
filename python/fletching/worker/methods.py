"""Locations, transformers, dedupers, linkers and resolver methods."""

from typing import Any

import pyarrow as pa

from fletching.authoring import Definition
from fletching.worker import results
from fletching.worker.arguments import forms_of
from fletching.worker.faults import Fault
from fletching.worker.functions import Defined

TABLES = {"location": 0, "transformer": 1, "deduper": 1, "linker": 2, "resolver": 1}


class Method(Defined):
    section = "methods"

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.kind = self.settings["role"]
        self.forms = forms_of(self.function.positional, self.function.hints, "pyarrow.Table")
        if len(self.forms) != TABLES[self.kind] or not all(form.is_table for form in self.forms):
            raise Fault(f"a {self.kind} takes {TABLES[self.kind]} table(s), and then its settings by keyword")
        self.declared = results.declared_schema(self.settings.get("columns"), None, False)
        schema = results.schema_text(self.declared)
        self.publish(kind=self.kind, options=list(self.function.options().values()), schema=schema)

    def apply(self, params: dict[str, Any], table: pa.Table | None) -> tuple[None, pa.Table]:
        tables = [] if table is None else [table]
        if table is not None and self.kind == "linker":
            tables = [pa.Table.from_struct_array(column.chunk(0).flatten()) for column in table.columns]
        arguments = [form.of(given) for form, given in zip(self.forms, tables, strict=True)]
        planned = results.read_schema(params["schema"]) if "schema" in params else None
        result = results.to_table(self.function.call(*arguments, **self.function.settings(params)), planned)
        if planned is None:
            return None, results.conform(result, results.inferred_schema(result), False)
        if self.kind != "transformer":
            result = result.select([name for name in planned.names if name in result.column_names])
        for name in {"id", "left_id", "right_id"} & set(result.column_names):
            if pa.types.is_floating(result[name].type) and result.num_rows:
                raise Fault(f"it returned {name} as floats, which cannot hold an id; keep it int64")
        return None, results.conform(result, planned, self.kind != "transformer" or self.declared is not None)
