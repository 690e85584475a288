"""Renders the Jinja templates: one for the page, and one for each kind of run."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ... import __version__
from ...core.markup import escape_controls
from ...core.progress import format_duration, warn
from ...explain.highlighting import attribution_methods, highlights
from ...finetune.scores import scores_in
from ...publishing.privacy import shareable_settings
from ...scoring.metrics import format_score, heading
from ..store.store import Store
from . import charts, curves, examples, lineage, tables
from .headlines import headline
from .runs import READ_ERRORS, Run, collect_runs

TEMPLATES = Path(__file__).with_name("templates")


def render(store: Store) -> str:
    """Return the report of a store, as HTML. What cannot be read is left out, with a warning."""
    runs, problems = collect_runs(store)
    for problem in problems:
        warn(problem)
    template = _environment(store).get_template("page.html")
    page = template.render(runs=runs, problems=problems, now=datetime.now(UTC), version=__version__)
    # Control characters are escaped over the whole page, so that no template can forget it. The markup has none.
    return escape_controls(page)


def _environment(store: Store) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "clock": format_duration,
        "number": charts.format_number,
        "words": _key_to_words,
        "yaml": _to_yaml,
        "hide_store_path": partial(_hide_store_path, store),
    }
    names: dict[str, Any] = {
        "curves": curves,
        "examples": examples,
        "lineage": lineage,
        "tables": tables,
        "draw": charts.ChartRenderer(),
        "colour": charts.colour,
        "row_height": charts.ROW_HEIGHT,
        "headline": headline,
        "format_score": format_score,
        "metric_heading": heading,
        "scores_by_split": scores_in,
        "public_settings": shareable_settings,
        "attribution_methods": attribution_methods,
        "shaded_spans": highlights,
        "or_notice": partial(_render_or_notice, store),
    }
    environment.globals |= names
    return environment


def _render_or_notice(store: Store, run: Run, caller: Callable[[], str]) -> str:
    """Render a `call` block, or a notice in its place, so that an unreadable file costs the page only that block."""
    try:
        return caller()
    except READ_ERRORS as error:
        warn(f"part of {run.title} is left out. {error}")
        return Markup('<p class="notice">Part of this is left out. {}</p>').format(_hide_store_path(store, str(error)))


def _hide_store_path(store: Store, message: str) -> str:
    """Make the message's paths start at the store, since the folders above it may name the user."""
    return message.replace(str(store.root.resolve()), "STORE").replace(str(store.root), "STORE")


def _key_to_words(key: str) -> str:
    return key.replace("cross_", "cross-").replace("_", " ").replace("heldout", "held-out")


def _to_yaml(value: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)
