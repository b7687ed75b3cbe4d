"""Answers the calls on one worker file."""

import threading
from pathlib import Path
from typing import Any

import pyarrow as pa

from fletching.authoring import Definition
from fletching.worker import faults
from fletching.worker.connectors import Reader, Writer
from fletching.worker.events import Detector, Extractor
from fletching.worker.faults import Fault
from fletching.worker.features import Feature, Generator
from fletching.worker.functions import Defined, given_name
from fletching.worker.hooks import Extender, Validator
from fletching.worker.loading import Importer
from fletching.worker.methods import Method

KINDS: dict[str, type[Defined]] = {
    "feature": Feature,
    "group": Feature,
    "generator": Generator,
    "reader": Reader,
    "writer": Writer,
    "validator": Validator,
    "extender": Extender,
    "method": Method,
    "detector": Detector,
    "extractor": Extractor,
}
# The section of the manifest whose entries have each method.
SECTIONS = {
    **dict.fromkeys(["compute", "trial", "fit", "generate"], "groups"),
    **dict.fromkeys(["survey", "read"], "readers"),
    **dict.fromkeys(["enter", "leave"], "extenders"),
    "write": "writers",
    "validate": "validators",
    "apply": "methods",
    "watch": "event_functions",
}


class Host:
    """Loads the file on the first call. A supervised worker is then replaced after an edit; any other reloads."""

    def __init__(self, file: Path, reloads: bool = False) -> None:
        self.importer, self.reloads, self.lock = Importer(file), reloads, threading.Lock()
        self.loaded: tuple[dict[str, Any], dict[tuple[str, str], Defined]] = {}, {}

    def handle(self, call: dict[str, Any], table: pa.Table | None) -> tuple[Any, pa.Table | None]:
        method, params = call["method"], call["params"]
        if method == "describe":
            return self.describe(), None
        manifest, defined = self.loaded
        if call["revision"] != manifest.get("revision"):
            raise Fault("its worker file changed after the request was planned; send the request again", "changed")
        return getattr(defined[SECTIONS[method], params["name"]], method)(params, table)  # type: ignore[no-any-return]

    def describe(self) -> dict[str, Any]:
        with self.lock:
            manifest = self.loaded[0]
            if not manifest or (self.reloads and ("error" in manifest or self.importer.is_stale())):
                self.loaded = self.load()
            return {**self.loaded[0], "stale": not self.reloads and self.importer.is_stale()}

    def load(self) -> tuple[dict[str, Any], dict[tuple[str, str], Defined]]:
        manifest: dict[str, Any] = {"file": str(self.importer.file.resolve())}
        defined: dict[tuple[str, str], Defined] = {}
        try:
            for definition in self.importer.load():
                made = define(definition)
                if defined.setdefault((made.section, made.name), made) is not made:
                    raise Fault(f"two of its {made.section} are named {made.name}; rename one")
                manifest.setdefault(made.section, []).append(made.entry)
        except BaseException as error:
            manifest, defined = {"error": faults.report(error)}, {}
        manifest |= {"revision": self.importer.revision(), "files": [str(path) for path in self.importer.digests]}
        return manifest, defined


def define(definition: Definition) -> Defined:
    try:
        return KINDS[definition.kind](definition)
    except Fault as fault:
        code = getattr(definition.function, "__code__", None)
        facts = {"file": code.co_filename, "line": code.co_firstlineno} if code else {}
        place = f" at {Path(code.co_filename).name}:{code.co_firstlineno}" if code else ""
        raise Fault(f"the {definition.kind} {given_name(definition)}{place} is wrong: {fault}", **facts) from None
