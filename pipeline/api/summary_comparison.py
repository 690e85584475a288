"""Comparing summarizers, files of summaries, lead and the oracle by ROUGE, with paired tests."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...core.errors import UserError, listed
from ...core.progress import say
from ...corpus.answers import match_answers, read_summaries, require_all_answered
from ...corpus.readers.layout import FileLayout
from ...corpus.readers.record import Record, texts_of
from ...corpus.settings import WHOLE_SPLIT
from ...corpus.streams import read_texts
from ...finetune.evaluation import PREDICTIONS, seed_folder
from ...finetune.scores import remarks
from ...finetune.splits import Columns, ids_of, load_splits, scored_rows
from ...finetune.summarize.data import oracle_summary, read_predictions
from ...inference.summarizers.base import Lead
from ...scoring.rouge import KINDS, TITLES, MeanRouge, SummaryScores
from ...scoring.tables import Comparison, ComparisonRow
from ...tokenizer.documents import Language, split_reference
from ..store.integrity import require_intact
from ..store.scores import checked_record
from ..store.store import Artifact, Checkpoint, Store
from .handle import ModelHandle

Summaries = list[list[str]]
System = ModelHandle | Path


@dataclass(frozen=True)
class SummaryComparison(Comparison):
    """A row's `variants` are its ROUGE scores and its mean length, and its other fields are those of `metric`."""

    def _display_rows(self) -> list[list[str]]:
        header, *rows = super()._display_rows()
        at = header.index("Mean")
        header[at + 1 :] = [f"{name} ({TITLES[self.metric]})" for name in header[at + 1 :]]
        return [[*row[:at], *row[at + 1 :]] for row in (header, *rows)]


@dataclass(frozen=True)
class Documents:
    """The documents that systems are compared on: a split of a stored dataset, or a file."""

    title: str
    name: str  # of the split
    records: list[Record]
    split: Columns | None = None
    content: str | None = None  # the dataset's hash

    @classmethod
    def of_dataset(cls, dataset: Artifact | Checkpoint, name: str | None) -> Self:
        splits = load_splits(str(dataset.folder), "summary")
        name = name or ("test" if "test" in splits and scored_rows(splits["test"], "summary") else "dev")
        if name not in splits or not scored_rows(split := splits[name], "summary"):
            raise UserError(f"{dataset.ref} has no {name} split with summaries.")
        columns = zip(ids_of(split), split["text"], split["summary"], split["variant"], strict=True)
        records = [
            Record(row, id, text, summary=summary, variant="" if variant == WHOLE_SPLIT else variant)
            for row, (id, text, summary, variant) in enumerate(columns, 1)
        ]
        return cls(f"the {name} split of {dataset.ref}", name, records, split, dataset.content)


def compare_summarizers(
    systems: list[System],
    store: Store,
    data: str | None,
    split: str | None,
    metric: str | None,
    language: Language,
    options: dict[str, Any],
) -> SummaryComparison:
    """Compare the systems, and add lead and the oracle. `options` are those of `rouge`, where None is the default."""
    models = [each for each in systems if isinstance(each, ModelHandle)]
    if other := next((model for model in models if not model.summarizes), None):
        raise UserError(f"{other.label} is not a summarizer, so it cannot stand in their table.")
    if (metric := metric or KINDS[0]) not in KINDS:
        raise UserError(f"--metric: summarizers are compared by {listed(KINDS)}.")
    trained = [model.stored for model in models if model.stored]
    documents = _documents(trained, store, data, split)
    settings = trained[0].record["settings"] if trained else {}
    language = settings.get("language", language)
    options = options | {"stem": options["stem"] or settings.get("stem", False)}
    rows = _unseen_rows(models, documents)
    records = [documents.records[row] for row in rows]
    texts, references = texts_of(records), [record.summary or "" for record in records]

    runs = [(_name(each), _summaries_of(each, documents, rows, language)) for each in systems]
    leads = {"Lead-3": Lead(language)}
    for metrics in (each.record["metrics"] for each in trained[:1]):
        k, max_words = metrics["lead_k"], metrics.get("lead_max_words", 0)
        title = f"Lead-{k}" + (f", up to {max_words} words" if max_words else "") + " (best on dev)"
        leads = {title: Lead(language, k, max_words)} | ({} if (k, max_words) == (3, 0) else leads)
    runs += [(title, [lead.summarize(texts)]) for title, lead in leads.items()]
    if "oracle" not in dict(runs):
        runs.append(("Oracle", [list(map(oracle_summary, map(Lead(language).sentences, texts), references))]))

    measure = f"recall in {options['recall_at']} words" if options["recall_at"] else "F1"
    say(
        f"Comparing ROUGE {measure}, {'with' if options['stem'] else 'without'} stemming, on {documents.title}. "
        f"Each p is for {TITLES[metric]} against {runs[0][0]}, with Holm's correction."
    )
    for stored in (each for each in trained if _was_trained_on(each, documents)):
        if remark := remarks(checked_record(stored), documents.name):
            say(remark)
    gold = [split_reference(reference, language) for reference in references]
    scores = [[SummaryScores(each, gold, texts, language, **options) for each in seeds] for _, seeds in runs]
    by_system = [[list(each.scores) for each in seeds] for seeds in scores]
    results = MeanRouge().compare(references, {WHOLE_SPLIT: list(range(len(rows)))}, by_system, metric)
    table = []
    for (name, _), seeds, result in zip(runs, scores, results, strict=True):
        means = np.mean([np.column_stack([each.scores, each.words[:, 0]]) for each in seeds], axis=(0, 1)).tolist()
        columns = dict(zip([*TITLES.values(), "Words"], means, strict=True))
        table.append(ComparisonRow(name, columns, result.mean, result.interval, result.seeds, result.p_value))
    return SummaryComparison(metric, documents.name, table)


def _name(system: System) -> str:
    return str(system) if isinstance(system, Path) else system.label


def _dataset(store: Store, ref: str) -> Artifact | Checkpoint:
    if (dataset := store.resolve(ref)).record["kind"] != "dataset":
        raise UserError(f"--data: {dataset.ref} is not a dataset.")
    require_intact(store, dataset, thoroughly=True)
    return dataset


def _documents(trained: list[Artifact | Checkpoint], store: Store, data: str | None, split: str | None) -> Documents:
    if data and Path(data).is_file():
        records = read_texts([Path(data)], FileLayout().only("id", "text", "summary"))
        if not any(record.summary for record in records):
            raise UserError(f"--data: {data} has no summaries to compare with.")
        return Documents(data, "test", records)
    if not data and not trained:
        raise UserError("None of these is a summarizer in the store. Name a dataset or a file of pairs with --data.")
    return Documents.of_dataset(_dataset(store, data or trained[0].record["inputs"]["data"][0]["artifact"]), split)


def _was_trained_on(model: Artifact | Checkpoint, documents: Documents) -> bool:
    return any(data["content"] == documents.content for data in model.record["inputs"].get("data", []))


def _unseen_rows(models: list[ModelHandle], documents: Documents) -> list[int]:
    """Return the rows that have a reference, and that none of the models was trained on."""
    kept = np.array([record.summary is not None for record in documents.records])
    total = kept.sum()
    for model in models:
        kept &= ~model.seen_data.was_trained_on(texts_of(documents.records))
        if not kept.any():
            raise UserError(
                f"{model.label} has learnt the documents of {documents.title}. Compare on others with --data."
            )
    if left_out := total - kept.sum():
        say(f"{left_out:,} documents are left out for every model, since one has learnt them or near copies.")
    return np.flatnonzero(kept).tolist()


def _summaries_of(system: System, documents: Documents, rows: list[int], language: Language) -> list[Summaries]:
    """Return each seed's summaries of these rows. A model is run only if it has none stored."""
    records = [documents.records[row] for row in rows]
    if isinstance(system, Path):
        matched, _ = match_answers(read_summaries(system, FileLayout()), documents.records)
        answers = [matched[row] for row in rows]
        require_all_answered(str(system), records, answers, "Is it for other documents?")
        return [[split_reference(answer.label or "", language) for answer in filter(None, answers)]]
    if not (system.stored and documents.split and _was_trained_on(system.stored, documents)):
        return [system.summaries(records, None, language)]
    folder, seeds = (
        system.stored.folder / PREDICTIONS,
        system.stored.record["metrics"].get("seeds", {}).get("seeds", []),
    )
    folders = [seed_folder(folder, seed) for seed in seeds] or [folder]
    stored = (read_predictions(documents.name, documents.split, each) for each in folders)
    return [[each[row] for row in rows] for each in stored]
