"""A user's function, with what its signature says."""

import inspect
import json
import sys
import types
import typing
from collections.abc import Callable
from typing import Any, Literal

from fletching.authoring import Definition, Resource
from fletching.worker.arguments import Form, form_of, unwrap
from fletching.worker.faults import Fault, text_of

STATE = "state"
OPTION_KINDS = {str: "text", int: "integer", float: "number", bool: "boolean"}


class Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        if inspect.iscoroutinefunction(function):
            raise Fault("it is async; wrap its work in asyncio.run")
        self.call = function
        allow_typed_series()
        try:
            signature = inspect.signature(function, eval_str=True)
        except NameError as error:
            raise Fault(f"its annotations must be imported when the file runs: {text_of(error)}") from None
        self.parameters = signature.parameters
        annotations = {name: p.annotation for name, p in self.parameters.items()}
        annotations["return"] = signature.return_annotation
        self.hints = {name: hint for name, hint in annotations.items() if hint is not signature.empty}
        named = [p for p in self.parameters.values() if p.kind is not p.VAR_KEYWORD]
        self.keywords = [p for p in named if p.kind is p.KEYWORD_ONLY or p.default is not p.empty]
        self.positional = [p for p in named if p.kind is not p.KEYWORD_ONLY and p.default is p.empty]

    def offered(self, **values: Any) -> dict[str, Any]:
        """Those of some keyword arguments that it has a parameter for."""
        first = self.positional[0].name if self.positional else None
        return {name: value for name, value in values.items() if name in self.parameters and name != first}

    def reference(self, name: str) -> Form | None:
        """The form of a keyword that takes other features. A list or a dict there is a plain option."""
        form = form_of(name, self.hints.get(name))
        return form if form and not form.name.startswith(("builtins.", "collections.")) else None

    def options(self) -> dict[str, dict[str, Any]]:
        return {p.name: self.option(p) for p in self.keywords if p.name != STATE}

    def option(self, parameter: inspect.Parameter) -> dict[str, Any]:
        hint, required = self.hints.get(parameter.name), parameter.default is parameter.empty
        plain = unwrap(hint)[0]
        option = {"name": parameter.name, "kind": OPTION_KINDS.get(plain, "any"), "required": required}
        if not required and is_json(parameter.default):
            option["default"] = parameter.default
        if typing.get_origin(hint) is typing.Annotated and isinstance(note := typing.get_args(hint)[-1], str):
            option["description"] = note
        if hint == Resource:
            return {"name": parameter.name, "kind": "resource", "default": option.get("default", parameter.name)}
        if form := self.reference(parameter.name):
            option["kind"] = "features" if form.is_table else "feature"
        elif typing.get_origin(plain) is Literal and all(isinstance(v, str) for v in typing.get_args(plain)):
            option |= {"kind": "text", "values": typing.get_args(plain)}
        return option

    def settings(self, params: dict[str, Any]) -> dict[str, Any]:
        """The keyword arguments that a call's options and resources give."""
        given = {**(params.get("options") or {}), **(params.get("resources") or {})}
        taken = {p.name: given[p.name] for p in self.keywords if p.name in given and not self.reference(p.name)}
        return {name: float(v) if unwrap(self.hints.get(name))[0] is float else v for name, v in taken.items()}


def allow_typed_series() -> None:
    """pandas' type stubs ask for pd.Series[float], which pandas itself cannot evaluate."""
    series = getattr(sys.modules.get("pandas"), "Series", None)
    if series and not hasattr(series, "__class_getitem__"):
        series.__class_getitem__ = classmethod(types.GenericAlias)


def is_json(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError):
        return False


class Defined:
    """Something that a worker file defines. Its entry goes in the section of the manifest that its class names."""

    section: str

    def __init__(self, definition: Definition) -> None:
        self.settings, self.function = definition.settings, Function(definition.function)
        self.name = given_name(definition)
        version = self.settings.get("version")
        self.entry: dict[str, Any] = {
            "name": self.name,
            "description": " ".join((definition.function.__doc__ or "").strip().split("\n\n")[0].split()),
            "version": "" if version is None else str(version),
            "file": definition.file,
        }

    def publish(self, *names: str, **more: Any) -> None:
        self.entry |= {name: self.settings[name] for name in names if name in self.settings} | more


def given_name(definition: Definition) -> str:
    return str(definition.settings["name"] or getattr(definition.function, "__name__", "<unnamed>"))
