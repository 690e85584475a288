"""Keeping personal values from leaving in a vocabulary or a domain that was learnt before they were screened out."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from ..core.arrow import Rows
from ..core.errors import UserError
from ..core.files import read_json, write_json
from ..core.privacy import SHORTEST_NAME, impersonal, names_in, personal
from ..core.progress import say
from ..inference.formats import DOMAIN
from ..scoring.domain import letter_triples
from ..tokenizer.normalise import MENTION
from ..tokenizer.saving import BACKEND_FILE
from ..tokenizer.vocabulary import SCREENED

MOST_TEXTS = 1_000_000  # that are read of a corpus
Record = dict[str, Any]


def require_impersonal(tokenizer: Tokenizer, model: Path) -> None:
    """Refuse the pieces of `model`, or a part of them, if one is a value from the user's texts.

    It cannot be taken out, since the model would then read those texts otherwise."""
    if f" {MENTION} " not in json.dumps(json.loads(tokenizer.to_str())["normalizer"]):
        return  # tuitbert did not train it
    pieces, lineage = set(tokenizer.get_vocab()), _lineage(model)
    maker = next((record for folder, record in lineage.items() if _made(pieces, folder, record)), None)
    if maker and (SCREENED in maker["metrics"] or "corpus" not in maker["inputs"]):
        return  # it has no such piece, or is someone else's table of vectors
    found = {piece for piece in pieces if any(value.lastgroup == "number" for value in personal(piece))}
    if not found and maker and (corpus := _input(maker, "corpus", lineage)):
        found = _only_personal(_named(tokenizer, _texts(corpus)) & pieces, _texts(corpus))
    if found:
        raise UserError(
            f"The model's vocabulary would give away long numbers, addresses or handles of its corpus, such as "
            f"'{min(found)}' ({len(found)} in all). Learn it again without them, by "
            f"`tuitbert run RECIPE {maker['name'] if maker else 'TOKENIZER'} --force`, and then run the whole recipe."
        )


def copy_domain(model: Path, target: Path) -> None:
    """Without the letter triples that only the personal values of its training texts gave it."""
    if not (model / DOMAIN).exists():
        return
    domain = read_json(model / DOMAIN)
    if not domain.get("screened"):
        lineage = _lineage(model)
        learner = next((record for record in lineage.values() if record["kind"] == "classify"), None)
        if not (data := _input(learner, "data", lineage) if learner else None):
            say(f"{DOMAIN} stays behind, since it may spell out names. Train the model again to keep `in_domain`.")
            return
        texts = [text for split in ("train", "dev") if (data / split).exists() for text in _texts(data / split)]
        harmless = {triple for text in texts for triple in letter_triples(impersonal(text))}
        domain["triples"] = [triple for triple in domain["triples"] if triple in harmless]
    write_json(target / DOMAIN, domain)


def _named(tokenizer: Tokenizer, texts: Iterable[str]) -> set[str]:
    """The words that the tokenizer makes of the names and numbers in these texts."""
    clean, splitter = tokenizer.normalizer, tokenizer.pre_tokenizer
    names = {name for text in texts for name in names_in(text)}
    words = (word for name in names for word, _ in splitter.pre_tokenize_str(clean.normalize_str(name)))
    return {word for word in words if len(word) >= SHORTEST_NAME and word != MENTION}


def _only_personal(words: set[str], texts: Iterable[str]) -> set[str]:
    """Those that start no ordinary word of the texts."""
    for text in texts:
        if not words:
            break
        lowered = text.lower()
        if present := [word for word in words if word.lower() in lowered]:
            prose = impersonal(text)
            words = words - {word for word in present if re.search(rf"(?i)(?<![^\W_]){re.escape(word)}", prose)}
    return words


def _texts(folder: Path) -> Iterator[str]:
    rows = Rows(folder)
    for batch in rows.batches():
        yield from filter(None, batch["text"][:: 1 + len(rows) // MOST_TEXTS].to_pylist())


def _made(pieces: set[str], folder: Path, record: Record) -> bool:
    if record["kind"] not in ("tokenizer", "vectors"):
        return False
    return pieces <= read_json(folder / BACKEND_FILE)["model"]["vocab"].keys()


def _input(record: Record, key: str, lineage: dict[Path, Record]) -> Path | None:
    wanted = [used.get("fingerprint") for used in record["inputs"].get(key, [])]
    return next((folder for folder, each in lineage.items() if each["fingerprint"] in wanted), None)


def _lineage(model: Path) -> dict[Path, Record]:
    """The record of the model's run and of all that it was made from, nearest first, as far as its store has them."""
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
