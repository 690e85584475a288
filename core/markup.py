"""Users' text inside Markdown, LaTeX and CSV, where it must stay text."""

import re
from collections.abc import Sequence

Rows = Sequence[Sequence[str]]  # the first is the header
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
_LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"}


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() or character == "\u200d" else " " for character in text)


def markdown_text(text: str) -> str:
    text = _one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # An underscore inside a word is harmless; the dot and the colon of an address would make a link.
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", r"\\\g<0>", text)


def markdown_table(rows: Rows) -> str:
    header, *body = ("| " + " | ".join(map(markdown_text, row)) + " |" for row in rows)
    return "\n".join([header, "|" + "---|" * len(rows[0]), *body])


def latex_table(rows: Rows) -> str:
    """For the booktabs package."""
    header, *body = (
        " & ".join(_one_line(cell).translate(str.maketrans(_LATEX)) for cell in row) + r" \\" for row in rows
    )
    opening = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])
