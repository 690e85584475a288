"""Filling the templates: one for the page, and one for each kind of run."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ... import __version__
from ...core.printable import printable
from ...core.progress import clock, warn
from ...explain.shading import methods_of, stretches
from ...publishing.disclosure import disclosed
from ...scoring.metrics import figure, heading
from ..store.store import Store
from . import curves, examples, scores
from .charts import Scale
from .diagram import lineage
from .headlines import headline
from .heat import HeadMaps
from .runs import UNREADABLE, Run, runs_in

TEMPLATES = Path(__file__).with_name("templates")


def render(store: Store) -> str:
    runs, problems = runs_in(store)
    for problem in problems:
        warn(printable(problem))
    page = _environment(store).get_template("page.html")
    about = {"now": datetime.now(UTC), "version": __version__}
    # Over the whole page, so that no template can forget it. The markup itself has no such character.
    return printable(page.render(runs=runs, problems=problems, **about))


def _environment(store: Store) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"clock": clock, "figure": _figure, "words": _words, "yaml": _yaml}
    environment.filters["within_store"] = partial(_within, store)
    helpers: dict[str, Any] = {
        **{"curves": curves, "examples": examples, "scores": scores, "lineage": lineage},
        **{"HeadMaps": HeadMaps, "Scale": Scale, "methods_of": methods_of, "stretches": stretches},
        **{"headline": headline, "or_notice": partial(_or_notice, store), "score": figure, "heading": heading},
        "disclosed": disclosed,
    }
    environment.globals |= helpers
    return environment


def _or_notice(store: Store, run: Run, caller: Callable[[], str]) -> str:
    """For a `call` block. A file that cannot be read costs the page that block and no more."""
    try:
        return caller()
    except UNREADABLE as error:
        warn(printable(f"part of {run.title} is left out. {error}"))
        return Markup('<p class="notice">Part of this is left out. {}</p>').format(_within(store, str(error)))


def _within(store: Store, message: str) -> str:
    """With its paths starting at the store, since the folders above it are the user's."""
    return message.replace(str(store.root.resolve()), "STORE").replace(str(store.root), "STORE")


def _figure(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "–" if value is None else str(value)
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4g}"


def _words(key: str) -> str:
    return key.replace("cross_", "cross-").replace("_", " ").replace("heldout", "held-out")


def _yaml(value: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)
