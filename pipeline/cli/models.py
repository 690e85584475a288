"""The commands that compare, export and publish models."""

from pathlib import Path
from typing import Annotated, Literal

from rich.filesize import decimal
from typer import Argument, Option

from ...core.progress import say
from ..api import comparing, exporting, publishing
from ..api.arguments import Assignments
from .common import ErrorsOption, ForceOption, SetOption, StoreOption, print_table


def compare(
    models: Annotated[
        list[str] | None,
        Argument(
            help="Models or files of answers, each tested against the first. With --suite, encoders.",
            show_default=False,
        ),
    ] = None,
    data: Annotated[
        str | None,
        Option(
            metavar="REF",
            help="The dataset, or a labelled file. Default: the first model's. With --suite, the folder of data sets.",
        ),
    ] = None,
    split: Annotated[Literal["dev", "test"] | None, Option(help="The split. Default: test if it has labels.")] = None,
    metric: Annotated[
        str | None, Option(help="A metric of the task, such as accuracy, rmse or f1:LABEL. Default: the first model's.")
    ] = None,
    format: Annotated[Literal["markdown", "latex", "csv"], Option(help="The table's format.")] = "markdown",
    suite: Annotated[
        str | None,
        Option(
            metavar="RECIPE", help="Fine-tune each encoder on every task of this recipe, such as the bundled suite."
        ),
    ] = None,
    overrides: SetOption = None,
    errors: ErrorsOption = None,
    force: ForceOption = False,
    store: StoreOption = None,
) -> None:
    """Compare classifiers and their baselines, with intervals and paired tests, or encoders on a suite of tasks."""
    changes = Assignments(overrides or [])
    table = comparing.compare(
        *models or [],
        data=data,
        split=split,
        metric=metric,
        suite=suite,
        overrides=changes,
        errors=errors,
        force=force,
        store=store,
    )
    print({"markdown": table.to_markdown, "latex": table.to_latex, "csv": table.to_csv}[format]().removesuffix("\n"))


def export(
    model: Annotated[str, Argument(help="A neural classifier or an encoder: a REF, a folder or hub:org/name.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="The folder to write.")],
    precision: Annotated[
        Literal["fp32", "int8"] | None, Option(help="Default: int8, a quarter of the size, for a model over 40 MB.")
    ] = None,
    corpus: Annotated[
        str | None, Option(metavar="REF", help="Trim the vocabulary to the pieces that this corpus uses.")
    ] = None,
    max_vocab: Annotated[
        int | None, Option(metavar="N", help="Or keep the N pieces that Spanish uses most. Default in int8: 38,000.")
    ] = None,
    data: Annotated[
        str | None, Option(metavar="REF", help="The dataset or corpus to check on. Default: the model's own.")
    ] = None,
    max_loss: Annotated[float | None, Option(help="Fail if the dev score falls by more points than this.")] = None,
    min_agreement: Annotated[
        float | None, Option(help="Fail if the agreement with the original, from 0 to 100, is lower.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Write into a folder that holds other or edited files.")] = False,
    store: StoreOption = None,
) -> None:
    """Write a small ONNX model, with a script that labels a sheet without tuitbert, and check it."""
    exported = exporting.export(
        model,
        output,
        precision=precision,
        corpus=corpus,
        max_vocab=max_vocab,
        data=data,
        max_loss=max_loss,
        min_agreement=min_agreement,
        force=force,
        store=store,
    )
    print_table([(output, exported.headline)])


def publish(
    model: Annotated[str, Argument(help="A classifier, summarizer, pretrained encoder or export: a REF or a folder.")],
    repo_id: Annotated[str, Argument(help="The repository on the hub, such as my-lab/tass.")],
    public: Annotated[bool, Option("--public", help="Let anyone see it.")] = False,
    tag: Annotated[str | None, Option(metavar="T", help="A tag of your own for the commit.")] = None,
    licence: Annotated[
        str, Option("--license", help="The hub's name for the licence, such as cc-by-4.0.")
    ] = publishing.UNKNOWN_LICENCE,
    notes: Annotated[Path | None, Option(exists=True, dir_okay=False, help="Markdown to add to the card.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check, show the files and the card, and send nothing.")] = False,
    force: Annotated[
        bool,
        Option("--force", help="Allow a one-answer model, moving a tag, and replacing or exposing others' files."),
    ] = False,
    store: StoreOption = None,
) -> None:
    """Check that a model works without tuitbert, and upload it to the hub with a generated model card."""
    done = publishing.publish(
        model, repo_id, public=public, tag=tag, license=licence, notes=notes, dry_run=dry_run, force=force, store=store
    )
    if dry_run:
        say(f"Would publish to {repo_id} ({'public' if public else 'private'}), tagged {', '.join(done.tags)}.")
        print_table((name, decimal(size)) for name, size in done.sizes.items())
        print(f"\n{done.card}", end="")
    else:
        print_table([(done.repo_id, done.commit, *done.tags)])
