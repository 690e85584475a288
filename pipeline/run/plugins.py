"""Finding the source of a recipe's plug-ins, and checking it, without running any of it.

Importing a plug-in would bring torch to a login node, and would run whatever module a recipe names.
"""

import ast
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import decode_source, find_spec, resolve_name
from pathlib import Path
from typing import TypedDict

from ...core.errors import UserError, did_you_mean
from ...core.plugins import ModuleSource, PluginSettings
from .document import Key
from .inputs import Record, Source, recorded_instead
from .recipe import MissingFiles, Recipe, Stage

PLUGINS = "plugins"  # their key among a build's inputs, and the folder of an artifact that has a copy of their source
# These are libraries even if they are installed from a checkout.
LIBRARIES = {"tuitbert", "torch", "transformers", "deepspeed", *sys.stdlib_module_names}


class Plugin(TypedDict):
    base: str  # the name in `tuitbert` of the class that it extends
    keys: list[str]  # those of its own
    modules: dict[str, ModuleSource]  # its module, and the user's others that it imports


class Plugins:
    """The plug-ins of a recipe. Each is read once, so that editing its file cannot change a run that has begun."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.known: dict[str, Plugin] = {}

    def sources(self, stage: Stage, earlier: Record | None = None) -> list[Source]:
        """Return the modules of the stage's plug-ins, as inputs. The manifest `earlier` stands in for missing ones."""
        modules: dict[str, ModuleSource] = {}
        missing = None
        for key, settings in stage.settings.plugins.items():
            try:
                plugin = self._plugin(stage, key, settings)
            except MissingFiles as error:
                missing = missing or error
                continue
            if unknown := sorted(settings.own_keys.keys() - plugin["keys"]):
                choices = did_you_mean(unknown[0], [*plugin["keys"], *type(settings).model_fields])
                raise self.recipe.error(stage, (*key, unknown[0]), f"{settings.name} has no such key. {choices}")
            modules |= plugin["modules"]
        found = [_as_input(name, modules[name]) for name in sorted(modules)]
        return recorded_instead(found, missing, earlier, PLUGINS) if missing else found

    def _plugin(self, stage: Stage, key: Key, settings: PluginSettings) -> Plugin:
        if (plugin := self.known.get(settings.name)) and plugin["base"] == settings.base:
            return plugin
        named = (each.name for other in self.recipe.stages.values() for each in other.settings.plugins.values())
        if settings.name not in named:  # it comes from the manifest of the run that this one resumes
            problem = f"it was trained with {settings.name}, and code runs only if the recipe names it. Set {key[0]}."
            raise self.recipe.error(stage, ("resume_from",), problem)
        try:
            self.known[settings.name] = PluginReader(settings, self.recipe.folder).read()
        except UserError as error:
            raise type(error)(str(self.recipe.error(stage, key, str(error)))) from None
        return self.known[settings.name]


def _as_input(name: str, module: ModuleSource) -> Source:
    path, data = Path(module["path"]), module["text"].encode()
    file = name.replace(".", "/") + ("/__init__.py" if path.stem == "__init__" else ".py")
    record = {"file": file, "size": len(data), "content": hashlib.sha256(data).hexdigest()}
    return Source(name, path, record, code=module["text"])


class ParsedModule:
    """What a module's text says of its classes and its imports."""

    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path
        try:
            self.text = decode_source(path.read_bytes())
            tree = ast.parse(self.text, path)
        except (OSError, SyntaxError, ValueError) as error:
            raise UserError(f"{path} cannot be read as Python: {error}.") from None
        self.classes = {node.name: node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}
        self.imported: list[str] = []  # full names, each of a module or of something in one
        self.aliases: dict[str, str] = {}  # the full name that each imported or assigned name stands for
        for node in ast.walk(tree):
            self._note_import(node)
        for node in tree.body:
            match node:
                case ast.Assign([ast.Name(alias)], ast.Name() | ast.Attribute() as value):
                    self.aliases[alias] = self.full_name(value)

    def _note_import(self, node: ast.AST) -> None:
        if isinstance(node, ast.Import):
            for each in node.names:
                self.imported.append(each.name)
                top = each.name.partition(".")[0]
                self.aliases[each.asname or top] = each.name if each.asname else top
        elif isinstance(node, ast.ImportFrom):
            package = self.name if self.path.stem == "__init__" else self.name.rpartition(".")[0]
            with suppress(ImportError):  # it leaves the package, which Python reports if that line ever runs
                origin = resolve_name("." * node.level + (node.module or ""), package)
                self.imported += [f"{origin}.{each.name}" for each in node.names]
                self.aliases |= {each.asname or each.name: f"{origin}.{each.name}" for each in node.names}

    def full_name(self, expression: ast.expr) -> str:
        first, dot, rest = ast.unparse(expression).partition(".")
        return self.aliases.get(first, f"{self.name}.{first}") + dot + rest


class PluginReader:
    """Reads one plug-in. Its module is beside the recipe, in `folder`, or else on Python's path."""

    def __init__(self, settings: PluginSettings, folder: Path) -> None:
        self.settings, self.folder = settings, folder
        self.module, _, self.name = settings.name.partition(":")
        self.package = self.module.partition(".")[0]

    def read(self) -> Plugin:
        if not (module := self._parse(self.module)):
            file = self.module.replace(".", "/")
            raise MissingFiles(f"there is no {file}.py in {self.folder} or on Python's path.")
        classes, base = dict(self._classes(f"{self.module}.{self.name}")), self.settings.base
        if not classes and self.name not in module.aliases:
            raise UserError(
                f"{module.path} has no class {self.name}. {did_you_mean(self.name, module.classes)}".strip()
            )
        if next(self._classes(f"tuitbert.{base}"))[0] not in classes:
            raise UserError(f"{self.settings.name} is not a subclass of tuitbert.{base}.")
        keys = {key for node in classes.values() for key in _annotated_defaults(node)} - {"name"}
        if common := sorted(keys & type(self.settings).model_fields.keys()):
            raise UserError(f"every {base} has the key {common[0]}. Give it in the recipe, and not in {self.name}.")
        return Plugin(base=base, keys=sorted(keys), modules=self._own_modules(self.module, {}))

    def _classes(self, full_name: str, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ast.ClassDef]]:
        """Yield a class and then its ancestors, each under the name that it has where it is defined."""
        origin, _, name = full_name.rpartition(".")
        is_foreign = origin.partition(".")[0] in LIBRARIES - {"tuitbert"}
        if full_name in path or is_foreign or not (module := self._parse(origin)):
            return
        if node := module.classes.get(name):
            yield full_name, node
            following = list(map(module.full_name, node.bases))
        elif name in module.aliases:
            following = [module.aliases[name]]
        else:
            following = [each.replace("*", name) for each in module.imported if each.endswith("*")]
        for each in following:
            yield from self._classes(each, (*path, full_name))

    def _own_modules(self, full_name: str, found: dict[str, ModuleSource]) -> dict[str, ModuleSource]:
        """Add to `found` the modules that importing this name would run, except those of libraries."""
        parts = full_name.split(".")
        for name in (".".join(parts[:length]) for length in range(1, len(parts) + 1)):
            if name not in found and not self._is_library(parts[0]) and (module := self._parse(name)):
                found[name] = ModuleSource(path=str(module.path), text=module.text)
                for each in module.imported:
                    self._own_modules(each, found)
        return found

    def _is_library(self, package: str) -> bool:
        installed = (part for place in _installed_places(package) for part in place.parts)
        is_installed = not {"site-packages", "dist-packages"}.isdisjoint(installed)
        return package in LIBRARIES or (is_installed and package != self.package)

    def _parse(self, module: str) -> ParsedModule | None:
        package, *rest = module.split(".")
        beside_recipe = [] if self._is_library(package) else [self.folder / package]
        for stem in (place.joinpath(*rest) for place in [*beside_recipe, *_installed_places(package)]):
            for path in (stem / "__init__.py", Path(f"{stem}.py")):
                if path.is_file():
                    return ParsedModule(module, path)
        return None


def _installed_places(package: str) -> list[Path]:
    """Return the folders of a top-level package on Python's path, or the file of a module without its suffix."""
    with suppress(ImportError, ValueError):
        if spec := find_spec(package):
            if spec.submodule_search_locations is not None:
                return list(map(Path, spec.submodule_search_locations))
            return [Path(spec.origin).with_suffix("")] if spec.has_location and spec.origin else []
    return []


def _annotated_defaults(node: ast.ClassDef) -> Iterator[str]:
    for statement in node.body:
        match statement:
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr()) if "ClassVar" not in ast.unparse(annotation):
                yield name
