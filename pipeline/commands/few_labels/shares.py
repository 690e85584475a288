"""What share of a file each class has."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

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
)
from ..common import JsonOption, ReplaceOption, StoreOption, print_table
from ..destinations import checked_output, inputs_of, suffix_of
from .rows import write_rows

CHARTS = ("png", "svg", "pdf")


def shares(
    model: ModelArgument,
    files: FilesArgument,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also for each value of a column, or each day, week, month or file.")
    ] = None,
    labelled: Annotated[
        Path | None,
        Option(exists=True, metavar="FILE", help="Labelled rows, picked at random. Default: those of the model."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", dir_okay=False, help="A sheet (.xlsx, .csv) or a chart (.png, .svg, .pdf)."),
    ] = None,
    columns: ColumnOption = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    quotes: QuotesOption = None,
    repair: RepairOption = True,
    as_json: JsonOption = False,
    force: ReplaceOption = False,
    store: StoreOption = None,
) -> None:
    """Estimate each label's share of the texts, with an interval that allows for the model's mistakes."""
    from .counting import count, labelled_rows
    from .evidence import Evidence, read_texts
    from .groups import PERIODS, groups_of, layout_for, require_groups

    inputs = inputs_of(model, [*files, *filter(None, [labelled])])
    target = checked_output(output, force, ["xlsx", "csv", *CHARTS, "jsonl"], inputs)
    given = layout_from(columns, sheet, encoding, quotes, repair)
    records = read_texts(files, layout_for(by, given))
    if groups := by and groups_of(records, by, given):
        require_groups(groups, by or "")
    found = Model(model, store)
    classifier = found.single_label_classifier("shares")
    require_contexts(classifier, records)
    own = Evidence.of(found, classifier.labels)
    sample = labelled_rows(found, classifier, own, labelled, replace(layout_for(None, given), or_usual=True))
    lines = [
        {"group": group.name, "label": label}
        | {name: round(100 * float(values[at]), 2) for name, values in group.shares._asdict().items()}
        | {"texts": group.texts, "labelled": group.labelled}
        for group in count(classifier, own, sample, records, groups or None)
        for at, label in enumerate(classifier.labels)
    ]
    if target and suffix_of(output) in CHARTS:
        from .chart import draw

        draw(lines, target, over_time=by in PERIODS)
    elif target:
        write_rows(lines, target)
    if as_json:
        write_rows(lines, None)
    else:
        rows = (
            (
                each["group"],
                each["label"],
                f"{each['share']:.1f}%",
                "{low:.1f} to {high:.1f}".format(**each),
                each["texts"],
                each["labelled"],
            )
            for each in lines
        )
        print_table([("group", "label", "share", "95% interval", "texts", "labelled"), *rows])
