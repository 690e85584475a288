"""The command that shows why a model gave its answer for one text."""

import re
from typing import Annotated, Any

from rich.color import Color, blend_rgb
from rich.color_triplet import ColorTriplet
from rich.console import Console
from rich.style import Style
from rich.text import Text
from typer import Argument, Option

from ...core.markup import escape_controls
from ..api import explaining
from .common import JsonOption, StoreOption, print_json_lines, print_table

NEUTRAL, POSITIVE, NEGATIVE = ColorTriplet(255, 255, 255), ColorTriplet(255, 150, 30), ColorTriplet(90, 160, 255)


def explain(
    model: Annotated[str, Argument(help="A classifier or a summarizer: a REF, a folder or hub:org/name.")],
    text: Annotated[str, Argument(help="A tweet or a document, or - to read it from standard input.")],
    context: Annotated[str | None, Option(help="The topic or parent tweet, for a model trained with one.")] = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Show how relevant each word is to a classifier, or each sentence to a summarizer."""
    explanation = explaining.explain(model, None if text == "-" else text, context=context, store=store)
    if as_json:
        print_json_lines([explanation.details])
    elif explanation.highlights:
        _print_words(explanation)
    else:
        _print_sentences(explanation.details["sentences"])


def _print_words(explanation: explaining.TextExplanation) -> None:
    console, details, methods = Console(soft_wrap=True), explanation.details, list(explanation.highlights)
    ranked, words = sorted(details["scores"].items(), key=lambda item: -item[1]), details["words"]
    print(", ".join(f"{_inline(label)} {probability:.1%}" for label, probability in ranked), end="\n\n")
    for method, pieces in explanation.highlights.items():
        console.print(Text.assemble((f"{method:<11}", "dim"), *(_shaded(each.text, each.strength) for each in pieces)))
    print()
    # The numbers are printed too, because a pipe or a log keeps no colour.
    rows = ((*(f"{word[method]:6.1%}" for method in methods), _inline(word["word"])) for word in words)
    print_table([(*methods, "word"), *rows])
    if pairs := [" + ".join(_inline(words[index]["word"]) for index in pair["words"]) for pair in details["pairs"]]:
        print(f"\nstrongest pairs: {'; '.join(pairs)}")


def _print_sentences(sentences: list[dict[str, Any]]) -> None:
    console, scores = Console(soft_wrap=True), [each["score"] for each in sentences]
    lowest, highest = min(scores, default=0), max(scores, default=0)
    for each in sentences:
        sentence = _shaded(each["sentence"], (each["score"] - lowest) / (highest - lowest or 1))
        console.print(Text.assemble(f"{'*' if each['chosen'] else ' '} {each['score']:7.3f}  ", sentence))


def _shaded(text: str, strength: float) -> Text:
    colour = Color.from_triplet(blend_rgb(NEUTRAL, POSITIVE if strength > 0 else NEGATIVE, abs(strength)))
    return Text(_inline(text), Style(color="black", bgcolor=colour))


def _inline(text: str) -> str:
    return re.sub("[\n\t]", " ", escape_controls(text))
