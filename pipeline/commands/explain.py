"""The command that shows why a model gave its answer for one text."""

import re
from typing import Annotated, Any

from rich.color import Color, blend_rgb
from rich.color_triplet import ColorTriplet
from rich.console import Console
from rich.style import Style
from rich.text import Text
from typer import Argument, Option

from ...core.errors import UserError
from ...core.printable import printable
from ...explain.shading import methods_of, stretches
from ...inference.selection import Extractor, Lead
from ..run.models import Model
from .arguments import mention_cuts
from .common import JsonOption, StoreOption, json_line, print_table
from .streams import standard_input

PAPER, FOR, AGAINST = ColorTriplet(255, 255, 255), ColorTriplet(255, 150, 30), ColorTriplet(90, 160, 255)


def explain(
    model: Annotated[str, Argument(help="A classifier or a summarizer: a REF, a folder or hub:org/name.")],
    text: Annotated[str, Argument(help="A tweet or a document, or - to read it from standard input.")],
    context: Annotated[str | None, Option(help="The topic or parent tweet, for a model trained with one.")] = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Show how relevant each word is to a classifier, or each sentence to a summarizer."""
    text, found = _checked(text), Model(model, store)
    explained = _of_document(found, text) if found.summarizes else _of_tweet(found, text, context)
    if as_json:
        print(json_line(explained))
    else:
        (_show_sentences if found.summarizes else _show_words)(explained)


def _checked(text: str) -> str:
    if text == "-":
        text = standard_input().buffer.read().decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
    if re.search("[\ud800-\udfff]", text):
        raise UserError("The text is not valid UTF-8. Convert it first, for example with iconv.")
    if not text.strip():
        raise UserError("The text is empty, so there is nothing to explain.")
    return text


def _of_tweet(model: Model, text: str, context: str | None) -> dict[str, Any]:
    classifier = model.single_label_classifier("explain")
    if classifier.reads_context and context is None:
        raise UserError(f"{model.label} reads a context beside each text. Give it with --context.")
    from ...explain.relevance import explain_text

    explained = explain_text(classifier, text, context).to_json()
    mention_cuts(min(1, classifier.texts_cut), "texts")
    return explained


def _of_document(model: Model, text: str) -> dict[str, Any]:
    if isinstance(summarizer := model.summarizer("es"), Lead):
        raise UserError("lead takes the first sentences and scores none. Name the result of a summarize stage.")
    if not isinstance(summarizer, Extractor):
        raise UserError(f"{model.label} writes its own sentences, so it gives those of a document no score.")
    from ...explain.sentences import explain_document

    explained = explain_document(summarizer, text)
    mention_cuts(summarizer.texts_cut, "sentences")
    return explained


def _show_words(explained: dict[str, Any]) -> None:
    console, methods, words = Console(soft_wrap=True), methods_of(explained), explained["words"]
    ranked = sorted(explained["scores"].items(), key=lambda item: -item[1])
    print(", ".join(f"{_inline(label)} {probability:.1%}" for label, probability in ranked), end="\n\n")
    for method in methods:
        shaded = (_shaded(each.text, each.strength) for each in stretches(explained, method))
        console.print(Text.assemble((f"{method:<11}", "dim"), *shaded))
    print()
    # The figures as well, since a pipe or a log keeps no colour.
    figures = ((*(f"{word[method]:6.1%}" for method in methods), _inline(word["word"])) for word in words)
    print_table([(*methods, "word"), *figures])
    pairs = [" + ".join(_inline(words[index]["word"]) for index in pair["words"]) for pair in explained["pairs"]]
    if pairs:
        print(f"\nstrongest pairs: {'; '.join(pairs)}")


def _show_sentences(explained: dict[str, Any]) -> None:
    console, scores = Console(soft_wrap=True), [each["score"] for each in explained["sentences"]]
    lowest, highest = min(scores, default=0), max(scores, default=0)
    for each in explained["sentences"]:
        sentence = _shaded(each["sentence"], (each["score"] - lowest) / (highest - lowest or 1))
        console.print(Text.assemble(f"{'*' if each['chosen'] else ' '} {each['score']:7.3f}  ", sentence))


def _shaded(text: str, strength: float) -> Text:
    colour = Color.from_triplet(blend_rgb(PAPER, FOR if strength > 0 else AGAINST, abs(strength)))
    return Text(_inline(text), Style(color="black", bgcolor=colour))


def _inline(text: str) -> str:
    return re.sub("[\n\t]", " ", printable(text))
