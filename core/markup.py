"""Escaping users' text for terminals, notebooks, Markdown and LaTeX, so that it is shown and never interpreted."""

import html
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

Rows = Sequence[Sequence[str]]  # the first row is the header
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {"†": r"$^\dagger$"} | {sign: f"\\{sign}" for sign in "&%$#_{}"}
# Control characters other than tab and newline, the marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Bold(str):
    """A cell that a Markdown or LaTeX table sets in bold."""

    __slots__ = ()


def escape_controls(text: str) -> str:
    """Escape what a terminal would obey. The escapes are JSON's, so JSON that passes through keeps its value."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def json_line(value: Any) -> str:
    """Return `value` as one line of JSON that is safe to show on a terminal."""
    return escape_controls(json.dumps(value, ensure_ascii=False, default=str))


def text_table(rows: Iterable[Sequence[object]]) -> str:
    """Return aligned columns that are never wrapped or cut, so that grep and awk work on them."""
    cells = [[escape_controls(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def html_page(rows: Iterable[Sequence[object]], paragraphs: Iterable[str] = ()) -> str:
    """Return a table, whose first row is its header, and paragraphs below it, for a notebook to show."""

    def element(tag: str, text: object) -> str:
        return f"<{tag}>{html.escape(escape_controls(str(text)))}</{tag}>"

    lines = ("".join(element("td" if number else "th", cell) for cell in row) for number, row in enumerate(rows))
    table, below = "".join(f"<tr>{line}</tr>" for line in lines), "".join(element("p", each) for each in paragraphs)
    # These classes keep Jupyter from typesetting what lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table and f"<table>{table}</table>"}{below}</div>'


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() or character == "\u200d" else " " for character in text)


def markdown_text(text: str) -> str:
    """Escape text for one line of Markdown."""
    text = _one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is harmless; the dot and the colon of an address would make a link.
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", text)


def markdown_table(rows: Rows) -> str:
    """Render rows as a Markdown table."""
    cells = (
        [f"**{markdown_text(cell)}**" if isinstance(cell, Bold) else markdown_text(cell) for cell in row]
        for row in rows
    )
    header, *body = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([header, "|" + "---|" * len(rows[0]), *body])


def _latex_cell(cell: str) -> str:
    text = re.sub(r"(?<![^ ])-(?=\d)", "$-$", _one_line(cell).translate(str.maketrans(_LATEX)))  # a minus, not a hyphen
    return rf"\textbf{{{text}}}" if isinstance(cell, Bold) else text


def latex_table(rows: Rows) -> str:
    """Render rows as a LaTeX table for the booktabs package."""
    header, *body = (" & ".join(map(_latex_cell, row)) + r" \\" for row in rows)
    opening = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])
