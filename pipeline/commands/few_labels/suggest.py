"""The texts to label next, and the labels to look at again."""

from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ....core.progress import say, warn
from ....corpus.readers import Record
from ...run.models import Model
from ..arguments import (
    ColumnOption,
    EncodingOption,
    FilesArgument,
    ModelArgument,
    QuotesOption,
    RepairOption,
    SheetOption,
    layout_from,
    require_contexts,
    texts_of,
)
from ..common import ReplaceOption, StoreOption
from ..destinations import checked_output, inputs_of
from .rows import write_rows

if TYPE_CHECKING:
    from ....inference.classifier import Classifier
    from .evidence import Evidence

CANDIDATES = 5  # of the least sure texts, for each that is wanted
DOUBTED_LABELS = 10
CARRIED = ("context", "author", "group")  # what training may need beside the text


def suggest(
    model: ModelArgument,
    files: FilesArgument,
    count: Annotated[int, Option("-n", min=0, help="How many texts to pick.")] = 50,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="A sheet to fill in: .xlsx or .csv.")
    ] = None,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    quotes: QuotesOption = None,
    repair: RepairOption = True,
    force: ReplaceOption = False,
    store: StoreOption = None,
) -> None:
    """Pick the texts most worth labelling next, as a sheet for `train`, and list the labels that look wrong."""
    from .evidence import Evidence, read_texts

    target = checked_output(output, force, ["xlsx", "csv", "jsonl"], inputs_of(model, files))
    records = read_texts(
        files, layout_from(columns, sheet, encoding, quotes, repair).only("id", "text", "label", *CARRIED)
    )
    found = Model(model, store)
    classifier = found.single_label_classifier("suggest")
    require_contexts(classifier, records)
    own = Evidence.of(found, classifier.labels)
    _mention_doubted_labels(own)
    if not (chosen := _most_useful(classifier, _unlabelled(records, own), count) if count else []):
        say("There is no text left to suggest." if count else "No text was asked for.")
        return
    if len(chosen) < count:
        warn(f"only {len(chosen):,} different texts are left to label.")
    number = 1 + max((int(each.round) for each in own.records if each.round and each.round.isdecimal()), default=0)
    carried = [field for field in CARRIED if any(getattr(record, field) for record in chosen)]
    rows = [
        {"id": each.id, "text": each.text, "label": None}
        | {field: getattr(each, field) for field in carried}
        | {"suggested_round": str(number)}
        for each in chosen
    ]
    write_rows(rows, target)
    if output:
        say(
            f"Wrote {len(rows):,} texts to {output}. Fill in its label column ({', '.join(classifier.labels)}), "
            "and run train again with this file after your others. Keep its last column, which tells these rows "
            "from a random sample."
        )


def _unlabelled(records: list[Record], own: "Evidence") -> list[Record]:
    """One of each text. A file in which every row has a label is taken as one of texts to check."""
    from .evidence import keys_of

    pairs = list(zip(keys_of(records), records, strict=True))
    done = {*own.learnt, *keys_of(own.records)}
    if not all(record.label for record in records):
        done |= {key for key, record in pairs if record.label}
    return list({key: record for key, record in reversed(pairs) if key not in done}.values())[::-1]


def _most_useful(classifier: "Classifier", records: list[Record], count: int) -> list[Record]:
    """The least sure of each cluster of unsure texts. What has no words would be the least sure of all."""
    from ....scoring.domain import letter_triples, unit
    from ....scoring.doubts import least_sure, varied
    from ....scoring.resemblance import wording
    from .evidence import probabilities_of

    records = [record for record in records if letter_triples(record.text or "")]
    if classifier.domain and (readable := classifier.domain.readable(texts_of(records))).sum() >= count:
        records = list(compress(records, readable))
    unsure = [records[row] for row in least_sure(probabilities_of(classifier, records))[: CANDIDATES * count]]
    if len(unsure) <= count:
        return unsure
    _, vectors = classifier.read(texts_of(unsure), [record.context for record in unsure])
    return [unsure[row] for row in varied(wording(texts_of(unsure)) if vectors is None else unit(vectors), count)]


def _mention_doubted_labels(own: "Evidence") -> None:
    from ....scoring.doubts import disbelieved

    if rows := disbelieved(own.probabilities, own.truth)[:DOUBTED_LABELS]:
        say("These labels are worth a second look, though it may well be the model that is wrong:")
    for row in rows:
        record, guess = own.records[row], own.labels[own.probabilities[row].argmax()]
        place = f" (id {record.id})" if record.id else ""
        say(f"  labelled {record.label}, reads as {guess}{place}: {' '.join((record.text or '').split())[:200]}")
