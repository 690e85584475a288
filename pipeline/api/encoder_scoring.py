"""Scoring an encoder by its masked loss, on the texts that it was not pretrained on."""

from collections.abc import Iterator
from typing import Any

from ...core.errors import UserError
from ...core.progress import say, warn
from ...inference.formats import config_of
from ..store.integrity import require_intact
from ..store.lineage import ancestors, producers
from ..store.store import Artifact, Store, artifact_at, manifest_in
from .handle import ModelHandle


def score_encoder(handle: ModelHandle, texts: list[str]) -> dict[str, Any]:
    """Return the masked loss and accuracy of an encoder on the texts that it has not learnt."""
    from ...inference.folders import load_masked_lm
    from ...inference.neural import resolve_device
    from ...pretrain.masked_loss import masked_scores
    from ...tokenizer.conventions import load_with_cleaning

    assert handle.source
    folder = handle.source.path
    if (config_of(folder).get("encoder") or {}).get("reading") == "two-way":
        raise UserError(f"{handle.label} predicts each token from its two sides, so it has no masked loss.")
    model = load_masked_lm(folder)
    if model is None or (tokenizer := load_with_cleaning(folder)).mask_token is None:
        raise UserError(
            f"{handle.label} has no masked-word head, and so no masked loss. A pretrain stage can train one."
        )
    unseen = _without_pretraining_texts(handle, texts)
    return masked_scores(model.to(resolve_device(handle.device)).eval(), tokenizer, unseen)  # pyright: ignore[reportArgumentType]


def _without_pretraining_texts(handle: ModelHandle, texts: list[str]) -> list[str]:
    from ...corpus.minhash import text_keys

    keys = text_keys(texts)
    wanted, learnt = set(keys), set()
    for batch in _pretraining_texts(handle):
        learnt |= wanted.intersection(text_keys(batch))
    if not (unseen := [text for text, key in zip(texts, keys, strict=True) if key not in learnt]):
        raise UserError(
            f"All of these texts are in the corpus of {handle.label}, so a loss would say nothing about new ones. "
            "Score it on others; `tuitbert ls` has its loss on the tweets that were held out."
        )
    if dropped := len(texts) - len(unseen):
        say(f"{dropped:,} of {len(texts):,} texts are not scored, since they are in the model's pretraining data.")
    return unseen


def _pretraining_texts(handle: ModelHandle) -> Iterator[list[str]]:
    """Yield, in batches, the train split of every corpus that the model or an ancestor was pretrained on."""
    from ...core.arrow import ArrowShards
    from ...pretrain.data.encode import train_texts

    assert handle.source
    if not (model := handle.stored or manifest_in(handle.source.path)):
        return
    home = artifact_at(handle.source.path)
    store = Store(home.folder.parents[1]) if home else handle.store
    runs = [each for each in (model, *ancestors(store, model.record["inputs"])) if each.record["kind"] == "pretrain"]
    for used in {used["fingerprint"]: used for run in runs for used in run.record["inputs"]["data"]}.values():
        encoded = _producer(store, [used])
        if not encoded or not (corpus := _producer(store, encoded.record["inputs"]["corpus"])):
            warn(f"the corpus of {used['artifact']} is not in this store, so the texts are not checked against it.")
            continue
        require_intact(store, corpus)
        yield from train_texts(ArrowShards(corpus.folder), encoded.record["metrics"]["heldout"]["examples"])


def _producer(store: Store, used: list[dict[str, Any]]) -> Artifact | None:
    return next((run for _, run in producers(store, {"": used}) if isinstance(run, Artifact)), None)
