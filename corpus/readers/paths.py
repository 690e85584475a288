"""Nested values: paths such as `record.text` or `replies[0].id`, and the JSON that a cell may hold."""

import ast
import json
import re
import unicodedata
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from . import limits
from .heuristics.repairs import fix_mojibake
from .record import Unreadable

KeyPath = tuple[str, ...]
MISSING: Any = object()

_LITERAL = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++\.?\d*+"""
_NUMPY_ARRAY = re.compile(rf"\[\s*+(?:(?:{_LITERAL})(?:\s++|(?=\])))*+\]")  # Python would join `['a' 'b']` into one


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return a column's name without case, accents and separators."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFD", fix_mojibake(name)).lower())


@lru_cache(maxsize=1024)
def split_path(name: str) -> KeyPath:
    """Return the steps of a path. `a[0].b` is `a.0.b`, and `a[].b` and `a[*].b` are `a.b`."""
    return tuple(re.sub(r"\[(\d+)\]", r".\1", re.sub(r"\[\*?\]", "", name)).split("."))


@lru_cache(maxsize=4096)
def first_step(keys: tuple[str, ...], path: KeyPath) -> tuple[str, KeyPath] | None:
    """Return the key with which a path starts, and the rest of the path. A key may have dots of its own."""
    spelt = {normalize_name(key): key for key in reversed(keys)}
    for end in range(len(path), 0, -1):
        name = ".".join(path[:end])
        if (key := name if name in keys else spelt.get(normalize_name(name))) is not None:
            return key, path[end:]
    return None


def enter(value: Any, path: KeyPath) -> tuple[Any, KeyPath]:
    """Return a value that a path is about to enter, decoded and indexed, with what is left of the path."""
    while path:
        value = parse_cell(value)
        if not (isinstance(value, list) and path[0].isdecimal()):
            break
        value, path = value[int(path[0])] if int(path[0]) < len(value) else MISSING, path[1:]
    return value, path


def lookup(value: Any, path: KeyPath) -> Any:
    """Return the value at a path, or `MISSING`. A path through a list of objects gives a list."""
    if type(value) is not dict:
        value, path = enter(value, path)
    if not path:
        return value
    if isinstance(value, list):
        found = (lookup(each, path) for each in value if isinstance(each, dict))
        return [each for each in found if each is not MISSING] or MISSING
    if isinstance(value, dict) and (step := first_step(tuple(value), path)):
        return lookup(value[step[0]], step[1])
    return MISSING


def walk(item: Any, stop_at: str = "") -> Iterator[tuple[KeyPath, Any]]:
    """Yield every value in an object with its path, the shallowest first. The key `stop_at` is not entered."""
    queue = deque[tuple[KeyPath, Any]]([((), item)])
    while queue:
        path, value = queue.popleft()
        if isinstance(value, list):
            queue.extend((path, each) for each in value if isinstance(each, dict))
        elif isinstance(value, dict) and len(path) < limits.NESTING:
            for key, inner in value.items():
                yield (*path, key), inner
                if key != stop_at:
                    queue.append(((*path, key), inner))


def parse_cell(cell: Any) -> Any:
    """Return the list or object in a string, as JSON, Python or numpy writes it. Return anything else as it is."""
    if not isinstance(cell, str) or (text := cell.strip())[:1] + text[-1:] not in ("[]", "{}"):
        return cell
    try:
        return json.loads(text)
    except RecursionError:
        raise Unreadable(limits.TOO_DEEP) from None
    except ValueError:
        if _NUMPY_ARRAY.fullmatch(text):
            text = f"[{','.join(re.findall(_LITERAL, text))}]"
    with suppress(SyntaxError, ValueError, TypeError, MemoryError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Tuples and sets become lists, and keys become strings.
        return json.loads(json.dumps(ast.literal_eval(text), default=sorted))
    return cell
