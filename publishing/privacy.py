"""Keeping personal data out of what is published.

The settings in a model card are filtered by an allow list. A vocabulary or a domain.json that was built without
screening is checked against the texts that it came from.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from ..core.arrow import ArrowShards
from ..core.errors import UserError
from ..core.files import read_json, write_json
from ..core.privacy import MIN_NAME_LENGTH, find_personal, names_in, strip_personal
from ..core.progress import say
from ..finetune.classify.settings import methods_taking
from ..inference.formats import DOMAIN
from ..scoring.domain import char_trigrams
from ..tokenizer.normalizer import MENTION
from ..tokenizer.serialization import TOKENIZER_FILE
from ..tokenizer.settings import MIN_TWEETS_METRIC

MAX_TEXTS = 1_000_000  # a larger corpus is sampled
Record = dict[str, Any]

# Only numbers and choices among our own names are shown. Any other setting may be a path, a column that is named after
# a person, or a quotation of the data.
NESTED_KEYS = {"model", "memory", "masking", "optimizer", "schedule", "sweep", "max_rows", "resources"}
CHOICE_KEYS = {
    *("task", "unlabelled", "blank", "encoding", "languages", "language", "since", "until", "method", "precision"),
    *("preset", "architecture", "position_encoding", "attention", "objective", "pair_objective", "strategy", "name"),
    *("pooling", "compatibility", "distribution", "conventions", "distance", "positions", "audits"),
    # These name labels and variants, which the table of scores shows anyway.
    *("select_by", "train_on", "select_on", "variants"),
}


def _pools_by_attention(values: Record) -> bool:
    return values["method"] == "att-lstm" or values.get("pooling") in ("attention", "co-attention")


# These settings have an effect only when the condition holds, and are otherwise not shown.
CONDITIONAL_KEYS: dict[str, Callable[[Record], Any]] = {
    "teacher_weight": lambda values: values.get("teacher"),
    "lexicon_weight": lambda values: values.get("lexicons"),
    "phrase_weight": lambda values: values.get("phrases"),
    "blank": lambda values: values["task"] == "multi-label",
    "trials": lambda values: values.get("search"),
    "like_share": lambda values: values.get("like"),
    "dev_share": lambda values: not values.get("dev"),
    "memory": lambda values: not isinstance(values["memory"], dict) or values["memory"]["layers"],
    "compatibility": _pools_by_attention,
    "distribution": _pools_by_attention,
}


def shareable_settings(record: Record) -> Record:
    """Return the settings of a run that are safe to show and had an effect, with any that a search chose."""
    metrics = record.get("metrics", {})
    values = record["settings"] | metrics.get("search", {}).get("chosen", {})
    if record["kind"] == "classify":
        values = {key: value for key, value in values.items() if values["method"] in methods_taking(key)}
    if "optimizer" in values and "lr" in metrics:
        values["optimizer"] = values["optimizer"] | {"lr": metrics["lr"]}
    if "best_epoch" in metrics:  # fine-tuning derives these when they are unset
        values |= {key: metrics[key] for key in ("epochs", "batch_size", "lr") if key in metrics}
    return _allowed(values)


def _allowed(values: Record) -> Record:
    if ":" in str(values.get("name")):  # a plug-in, whose keys mean whatever its author chose
        return {key: value for key, value in values.items() if key == "name" or _is_numeric(value)}
    shown = {}
    for key, value in values.items():
        if key in CONDITIONAL_KEYS and not CONDITIONAL_KEYS[key](values):
            continue
        if key in NESTED_KEYS and isinstance(value, dict):
            value = _allowed(value)
        elif key == "losses":
            value = {str(number): _allowed(each) for number, each in enumerate(value, 1)}
        elif not (key in CHOICE_KEYS or _is_numeric(value)):
            continue
        if value not in (None, [], {}):
            shown[key] = value
    return shown


def _is_numeric(value: Any) -> bool:
    return all(map(_is_numeric, value)) if isinstance(value, list) else isinstance(value, int | float)


def require_no_personal_tokens(tokenizer: Tokenizer, model: Path) -> None:
    """Raise if a token of `model`'s vocabulary, which may have been trimmed, is a personal value from its corpus.

    The token cannot simply be removed, because the model would then tokenize those texts differently.
    """
    if f" {MENTION} " not in json.dumps(json.loads(tokenizer.to_str())["normalizer"]):
        return  # tuitbert did not train it
    pieces, lineage = set(tokenizer.get_vocab()), _lineage(model)
    producer = next((record for folder, record in lineage.items() if _built_vocabulary(pieces, folder, record)), None)
    if producer and (MIN_TWEETS_METRIC in producer["metrics"] or "corpus" not in producer["inputs"]):
        return  # it was screened when it was trained, or it is someone else's word vectors
    found = {piece for piece in pieces if any(value.lastgroup == "number" for value in find_personal(piece))}
    if not found and producer and (corpus := _input_folder(producer, "corpus", lineage)):
        found = _only_personal(_name_words(tokenizer, _texts(corpus)) & pieces, _texts(corpus))
    if found:
        raise UserError(
            f"The model's vocabulary would give away long numbers, addresses or handles of its corpus, such as "
            f"'{min(found)}' ({len(found)} in all). Train the tokenizer again, with "
            f"`tuitbert run RECIPE {producer['name'] if producer else 'TOKENIZER'} --force`, then run the whole recipe."
        )


def copy_domain(model: Path, target: Path) -> None:
    """Copy domain.json, without the character trigrams that occur only in personal values of the training texts."""
    if not (model / DOMAIN).exists():
        return
    domain = read_json(model / DOMAIN)
    if not domain.get("screened"):
        lineage = _lineage(model)
        training = next((record for record in lineage.values() if record["kind"] == "classify"), None)
        if not (data := _input_folder(training, "data", lineage) if training else None):
            say(f"{DOMAIN} is left out, because it may spell out names. Train the model again to keep `in_domain`.")
            return
        texts = [text for split in ("train", "dev") if (data / split).exists() for text in _texts(data / split)]
        ordinary = {triple for text in texts for triple in char_trigrams(strip_personal(text))}
        domain["triples"] = [triple for triple in domain["triples"] if triple in ordinary]
    write_json(target / DOMAIN, domain)


def _name_words(tokenizer: Tokenizer, texts: Iterable[str]) -> set[str]:
    """Return the words that the tokenizer makes of the names and numbers in these texts."""
    clean, splitter = tokenizer.normalizer, tokenizer.pre_tokenizer
    names = {name for text in texts for name in names_in(text)}
    words = (word for name in names for word, _ in splitter.pre_tokenize_str(clean.normalize_str(name)))
    return {word for word in words if len(word) >= MIN_NAME_LENGTH and word != MENTION}


def _only_personal(words: set[str], texts: Iterable[str]) -> set[str]:
    """Return the words that begin no ordinary word of the texts."""
    for text in texts:
        if not words:
            break
        lowered = text.lower()
        if present := [word for word in words if word.lower() in lowered]:
            prose = strip_personal(text)
            words = words - {word for word in present if re.search(rf"(?i)(?<![^\W_]){re.escape(word)}", prose)}
    return words


def _texts(folder: Path) -> Iterator[str]:
    rows = ArrowShards(folder)
    for batch in rows.batches():
        yield from filter(None, batch["text"][:: 1 + len(rows) // MAX_TEXTS].to_pylist())


def _built_vocabulary(pieces: set[str], folder: Path, record: Record) -> bool:
    if record["kind"] not in ("tokenizer", "vectors"):
        return False
    return pieces <= read_json(folder / TOKENIZER_FILE)["model"]["vocab"].keys()


def _input_folder(record: Record, key: str, lineage: dict[Path, Record]) -> Path | None:
    wanted = [used.get("fingerprint") for used in record["inputs"].get(key, [])]
    return next((folder for folder, each in lineage.items() if each["fingerprint"] in wanted), None)


def _lineage(model: Path) -> dict[Path, Record]:
    """Return the records of the model's run and of its ancestors, nearest first, as far as its store has them."""
    own = model.resolve()
    own = own.parents[1] if own.parent.name == "checkpoints" else own
    waiting = [path for path in (own / "manifest.json", own / "run.json") if path.exists()]
    store = own.parents[2] if own.parent.name == "work" else own.parent.parent
    found: dict[Path, Record] = {}
    for path in waiting:
        if path.parent in found or "fingerprint" not in (record := read_json(path)):
            continue
        found[path.parent] = record
        for used in (each for group in record["inputs"].values() for each in group if "artifact" in each):
            stage = store / used["artifact"].partition("@")[0]
            runs = [*stage.glob("v*/manifest.json"), *stage.glob("work/*/run.json")]
            waiting += [each for each in runs if read_json(each)["fingerprint"] == used["fingerprint"]]
    return found
