"""Readers and writers."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from fletching.authoring import Decline, Definition
from fletching.worker import results
from fletching.worker.arguments import forms_of
from fletching.worker.faults import Fault, text_of
from fletching.worker.functions import Defined


def schemes_of(settings: dict[str, Any]) -> list[str]:
    return [scheme.lower().removesuffix("://") for scheme in settings["schemes"]]


class Reader(Defined):
    section = "readers"

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        if not self.function.positional or (self.settings["suffixes"] and self.settings["schemes"]):
            raise Fault("a reader takes a path if it has suffixes, or a URL if it has schemes, and not both")
        suffixes = ["." + suffix.lower().lstrip(".") for suffix in self.settings["suffixes"]]
        if several := [suffix for suffix in suffixes if suffix.count(".") > 1]:
            raise Fault(f"its suffix {several[0]} has several dots; give the last part, less any of compression")
        self.publish(suffixes=suffixes, schemes=schemes_of(self.settings))
        # What `survey` read is kept for the `read` that usually follows.
        self.surveyed: dict[str, pa.Table] = {}

    def table(self, params: dict[str, Any]) -> pa.Table:
        place = params["place"]
        if not self.settings["schemes"] and self.function.hints.get(self.function.positional[0].name) is not str:
            place = Path(place)
        try:
            more = self.function.offered(table=params.get("table"), query=params.get("query"))
            return results.to_table(self.function.call(place, **more))
        except Decline as reason:
            raise Fault(text_of(reason) or "it gave no reason", "declined") from None

    def survey(self, params: dict[str, Any], _: None) -> tuple[dict[str, Any], pa.Table]:
        table = self.table(params)
        self.surveyed = {params["identity"]: table}
        return {"rows": table.num_rows, "bytes": [column.nbytes for column in table.columns]}, table.slice(0, 0)

    def read(self, params: dict[str, Any], _: None) -> tuple[None, pa.Table]:
        table = self.surveyed.pop(params.get("identity", ""), None)
        if table is None:
            table = self.table(params)
        if (columns := params.get("columns")) is None:
            return None, table
        if table.column_names != params["header"]:
            raise Fault("it returned other columns than when it last read the same file")
        return None, table.select(columns)


class Writer(Defined):
    section = "writers"

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        forms = forms_of(self.function.positional[:1], self.function.hints, "pyarrow.Table")
        if not forms or not forms[0].is_table:
            raise Fault("its first parameter takes the result, so it is a table, such as pa.Table or pd.DataFrame")
        self.form = forms[0]
        self.publish(schemes=schemes_of(self.settings))

    def write(self, params: dict[str, Any], table: pa.Table) -> tuple[None, None]:
        more = self.function.offered(url=params["place"], table=params["table"], mode=params["mode"])
        try:
            self.function.call(self.form.of(table), **more)
        except FileExistsError as error:
            raise Fault(text_of(error), "exists") from None
        return None, None
