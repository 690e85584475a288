"""Plug-ins: classes of the user's own, which a recipe names as `module:name`.

Validating their settings never imports them, because stored manifests are validated too. The planner reads their
source as text, and only a worker runs it.
"""

import inspect
import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, ClassVar, TypedDict, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError, field_validator, model_validator

from .errors import UserError
from .settings import Settings

_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,2})?")


class ModuleSource(TypedDict):
    path: str
    text: str


class PluginSettings(Settings):
    """A class's name, and values for its own keys: the attributes to which it gives an annotation and a default."""

    model_config = ConfigDict(extra="allow")

    base: ClassVar[str]  # the name in `tuitbert` of the class that it must extend
    name: str

    @model_validator(mode="before")
    @classmethod
    def _with_numbers(cls, values: Any) -> Any:
        values = {"name": values} if isinstance(values, str) else values
        return _typed(values) if isinstance(values, dict) else values

    @field_validator("name")
    @classmethod
    def _names_a_class(cls, name: str) -> str:
        module, _, attribute = name.partition(":")
        if not all(map(str.isidentifier, [*module.split("."), attribute])):
            raise ValueError(f"write '{name}' as module:name, such as mylab.ideas:Mine for a class in mylab/ideas.py")
        return name

    @property
    def own_keys(self) -> dict[str, Any]:
        return self.model_extra or {}

    @cached_property
    def configured_class(self) -> Any:
        """The class, imported, as a subclass that has the recipe's values in place of its defaults."""
        found = resolve_name(self.name)
        if not isinstance(found, type) or not issubclass(found, resolve_name(f"tuitbert:{self.base}")):
            raise UserError(f"{self.name} is not a subclass of tuitbert.{self.base}.")
        if inspect.isabstract(found):
            raise UserError(f"{self.name} must define {' and '.join(sorted(vars(found)['__abstractmethods__']))}.")
        values = {"name": getattr(found, "name", found.__name__.lower())}
        for key, value in self.own_keys.items():
            try:
                values[key] = TypeAdapter(get_type_hints(found, include_extras=True)[key]).validate_python(value)
            except ValidationError as error:
                problem = error.errors()[0]["msg"].removeprefix("Input ")
                raise UserError(f"{self.name}: {key}: {problem}, not {value!r}.") from None
        return type(found.__name__, (found,), values)


def _typed(value: Any) -> Any:
    """Turn a recipe's text into numbers, so that 0.001 and 1e-3 give one fingerprint."""
    if isinstance(value, dict):
        return {key: _typed(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    return json.loads(value) if isinstance(value, str) and _JSON_SCALAR.fullmatch(value) else value


class SourceImporter(MetaPathFinder, Loader):
    """Imports modules from the text that was fingerprinted, whatever has become of their files since."""

    def __init__(self, modules: Mapping[str, ModuleSource]) -> None:
        self.modules = modules

    def find_spec(self, fullname: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if fullname in self.modules:
            file = Path(self.modules[fullname]["path"])
            folders = [str(file.parent)] if file.stem == "__init__" else None
            return spec_from_file_location(fullname, file, loader=self, submodule_search_locations=folders)
        if any(name.startswith(f"{fullname}.") for name in self.modules):  # a package without an __init__.py
            return PathFinder.find_spec(fullname, path) or ModuleSpec(fullname, None, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = self.modules[module.__name__]
        exec(compile(source["text"], source["path"], "exec"), vars(module))
