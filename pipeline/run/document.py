"""A YAML file that remembers the line of each key, so that errors can point at it."""

from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from ...core.errors import UserError, did_you_mean
from ...core.settings import Settings

Key = tuple[str, ...]
Model = TypeVar("Model", bound=Settings)

# These are far above real use. An alias counts at each use, since a few lines of them can mean billions of values.
MAX_BYTES, MAX_VALUES, MAX_CHARACTERS, MAX_DEPTH = 1 << 20, 100_000, 1 << 24, 32
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels, or an alias refers to itself"


class Document:
    """A parsed YAML file.

    Scalars stay text until a settings class types them, so `no`, `1e-4` and `24:00:00` mean what they say.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.places: dict[Key, str] = {(): str(path)}
        try:
            with path.open("rb") as file:
                source = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise UserError(f"{path} cannot be read: {error.strerror}.") from error
        if len(source) > MAX_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes. Name many files by a pattern.")
        self.values = self._parse(source, (), None) or {}
        if not isinstance(self.values, dict):
            raise UserError(f"{path}: expected keys with values, such as 'stages:'.")

    def override(self, key: Key, text: str, origin: str) -> None:
        """Set a key to a YAML value from the command line. `origin` stands in for its line in messages."""
        parent = self.values
        for depth, part in enumerate(key, 1):
            if not isinstance(parent, dict):
                raise UserError(f"{origin}: {key[depth - 2]} has no keys of its own.")
            if depth == len(key):
                parent[part] = self._parse(text, key, origin)
            elif parent.get(part) is None:
                parent[part] = {}
                self.places[key[:depth]] = origin
            parent = parent[part]
        self.places[key] = origin

    def place(self, key: Key) -> str:
        """Return where a key, or its nearest parent, was written."""
        return next(self.places[key[:depth]] for depth in range(len(key), -1, -1) if key[:depth] in self.places)

    def error(self, key: Key, problem: str) -> UserError:
        name = ".".join(key[1:] if key[:1] == ("stages",) and key[1:] else key)
        return UserError(f"{self.place(key)}: {name}: {problem}")

    def validate(self, model: type[Model], values: Any, at: Key = ()) -> Model:
        """Validate the values under the key `at`, and raise `UserError` with a line for each mistake."""
        try:
            return model.model_validate(values)
        except ValidationError as error:
            # A mistyped key also shows up as a missing one, which would only confuse.
            problems = [each for each in error.errors() if each["type"] == "extra_forbidden"] or error.errors()
            chosen = model.class_for(values)
            messages = [
                str(self.error((*at, *map(str, each["loc"])), _explain(chosen, dict(each)))) for each in problems
            ]
            raise UserError("\n".join(messages)) from None

    def _parse(self, source: bytes | str, key: Key, origin: str | None) -> Any:
        try:
            loader = yaml.SafeLoader(source)
            node = loader.get_single_node()
            if node and (excess := _exceeded_limit(node)):
                raise UserError(f"{origin or self.path}: {excess}.")
            return node and self._convert(loader, node, key, origin)
        except RecursionError:
            raise UserError(f"{origin or self.path}: {_TOO_DEEP}.") from None
        except yaml.MarkedYAMLError as error:
            place = origin or f"{self.path}, line {error.problem_mark.line + 1 if error.problem_mark else 1}"
            raise UserError(f"{place}: not valid YAML: {error.problem}.") from None
        except yaml.YAMLError as error:
            raise UserError(f"{origin or self.path}: not valid YAML in UTF-8: {error}") from None

    def _convert(self, loader: yaml.SafeLoader, node: yaml.Node, key: Key, origin: str | None) -> Any:
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        if not isinstance(node, yaml.MappingNode):
            return [self._convert(loader, item, (*key, str(index)), origin) for index, item in enumerate(node.value)]
        values, merged = {}, {}
        for name, value in node.value:
            inner = (*key, str(name.value))
            if name.tag.endswith(":merge"):
                for source in reversed(value.value if isinstance(value, yaml.SequenceNode) else [value]):
                    merged |= self._convert(loader, source, key, origin) if isinstance(source, yaml.MappingNode) else {}
                continue
            self.places[inner] = origin or f"{self.path}, line {name.start_mark.line + 1}"
            if inner[-1] in values:
                raise self.error(inner, "this key is given twice. Remove one.")
            values[inner[-1]] = self._convert(loader, value, inner, origin)
        return merged | values


def _exceeded_limit(root: yaml.Node) -> str | None:
    """Describe the limit on size or depth that the document exceeds, if any."""
    waiting, values, characters = [(root, 0)], 1, 0
    while waiting:
        node, depth = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
        else:
            children = list(chain.from_iterable(node.value)) if isinstance(node, yaml.MappingNode) else node.value
            waiting += [(child, depth + 1) for child in children]
            values += len(children)
        if depth > MAX_DEPTH:
            return _TOO_DEEP
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            return f"with its aliases it is over the limit of {MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
    return None


def _explain(model: type[BaseModel], problem: dict[str, Any]) -> str:
    """Reword one of pydantic's errors for the author of a recipe."""
    match problem["type"]:
        case "extra_forbidden":
            *path, key = problem["loc"]
            for part in path:
                model = _blocks(model)[part]
            if parents := [name for name, block in _blocks(model).items() if key in block.model_fields]:
                return f"unknown key here. It belongs under '{parents[0]}'."
            return f"unknown key. {did_you_mean(key, model.model_fields)}"
        case "missing":
            return "this key is required."
        case "value_error":
            reason = str(problem["ctx"]["error"])
            return reason if reason.endswith((".", "?")) else f"{reason}."
        case "model_type" | "dict_type":
            return f"expected keys with values, not {problem['input']!r}."
        case _:
            return f"{problem['msg'].removeprefix('Input ')}, not {problem['input']!r}."


def _blocks(model: type[BaseModel]) -> dict[str, type[BaseModel]]:
    """Return the fields that are themselves blocks of settings."""
    types = {
        name: type(field.default) if isinstance(field.default, BaseModel) else field.annotation
        for name, field in model.model_fields.items()
    }
    return {name: kind for name, kind in types.items() if isinstance(kind, type) and issubclass(kind, BaseModel)}
