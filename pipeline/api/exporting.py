"""Exporting a model to a folder, outside any recipe."""

import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from ...core.errors import UserError
from ...core.files import files_under, sync_and_checksum, write_json
from ...core.outputs import Output
from ...core.stage import Context
from ...inference.formats import CONFIG, DOMAIN, ORIGINAL_WEIGHTS, SCRIPT, SPANS_SCRIPT
from ...publishing.export.settings import ExportSettings
from ..report.headlines import headline
from ..run.build import Build
from ..run.inputs import Source, stored_source
from ..run.recipe import Stage
from ..run.runner import open_record, versions
from ..store.integrity import require_intact
from ..store.lineage import nearest_ancestor
from ..store.store import FORMAT_VERSION, MANIFEST, Artifact, Store, Work
from .arguments import PathLike, as_path, require_not_an_input, require_writable_place
from .handle import ModelHandle
from .models import Export, ModelLike, Result, model_name, resolve_model

MAX_EXACT_BYTES = 40_000_000  # Larger weights are quantized unless a precision is given.
SMALL_VOCAB = 38_000  # This many pieces keep the default encoder of `train` within that size.


def export(
    model: ModelLike,
    output: PathLike,
    *,
    precision: Literal["fp32", "int8"] | None = None,
    corpus: str | Result | None = None,
    max_vocab: int | None = None,
    data: str | Result | None = None,
    max_loss: float | None = None,
    min_agreement: float | None = None,
    force: bool = False,
    store: PathLike | None = None,
) -> Export:
    """Export a classifier or an encoder to ONNX in the folder `output`, and check it against the original.

    A classifier gets `label.py`, which labels a sheet without tuitbert. `precision` is by default int8 for a model of
    over 40 MB. The vocabulary is trimmed to the pieces that `corpus` uses, or else to the `max_vocab` that Spanish uses
    most, which in int8 are by default 38,000. The check runs on `data`, by default the model's own dataset or corpus.
    If the dev score falls by more than `max_loss` points, or the agreement is below `min_agreement` out of 100, it
    raises `Failure` and leaves the folder as it was. Nothing is added to the store.
    """
    folder, handle = as_path(output, "output"), resolve_model(model, store)
    weights = (
        [path for each in ("*.safetensors", "*.bin") for path in handle.source.path.glob(each)] if handle.source else []
    )
    precision = precision or ("int8" if sum(path.stat().st_size for path in weights) > MAX_EXACT_BYTES else "fp32")
    if max_vocab is None and precision == "int8" and not corpus:
        max_vocab = SMALL_VOCAB
    options = {"precision": precision, "max_vocab": max_vocab, "max_loss": max_loss, "min_agreement": min_agreement}
    options |= {"corpus": corpus and model_name(corpus, handle.store), "data": data and model_name(data, handle.store)}
    build = _export_build(folder.resolve().name, handle, options)
    _check_folder(folder, build.sources["model",][0].path, force)
    with tempfile.TemporaryDirectory(prefix="tuitbert-") as temporary:
        exported = _run_export(build, handle, Work(Path(temporary)))
        _copy_export(exported.folder, folder, force)
    written = Artifact(folder.absolute())
    return Export(written.folder, written.record["metrics"], headline(written), handle.store.root)


def _export_build(name: str, model: ModelHandle, options: dict[str, Any]) -> Build:
    """Return the export stage with its inputs, as a recipe's plan would find them."""
    if model.source is None or model.source.kind not in (None, "classify", "pretrain"):
        raise UserError(f"{model.label} cannot be exported. Name a neural classifier or a pretrained encoder.")
    given = {key: value for key, value in options.items() if value is not None}
    try:
        # Only the last part of a folder's path is recorded, because the manifest is handed on.
        settings = ExportSettings(model=Path(model.name).name, **given)
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Input ").removeprefix("Value error, ")
        raise UserError(f"{' '.join([*map(str, problem['loc'][:1]), message])}.") from None
    sources = {"model": model.source}
    if settings.corpus:
        sources["corpus"] = _stored_input(model.store, "--corpus", settings.corpus, ("corpus",))
    inherited = nearest_ancestor(model.store, [model.source.record], ("dataset", "corpus"))
    if data := settings.data or (inherited and inherited.ref):
        sources["data"] = _stored_input(model.store, "--data", data, ("dataset", "corpus"))
    return Build(Stage(name, "export", settings), {(key,): [source] for key, source in sources.items()}, [])


def _stored_input(store: Store, flag: str, ref: str, kinds: tuple[str, ...]) -> Source:
    found = store.resolve(ref)
    if found.record["kind"] not in kinds:
        raise UserError(f"{flag}: {found.ref} is of kind {found.record['kind']}, and this takes {' or '.join(kinds)}.")
    require_intact(store, found, thoroughly=True)
    return stored_source(found)


def _check_folder(folder: Path, source: Path, force: bool) -> None:
    """Refuse a folder that is the model's own, or without `force` one that holds any of the user's files."""
    require_not_an_input(folder / CONFIG, str(folder), [source / CONFIG])
    require_writable_place(folder)
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and an export is a folder. Choose another name.")
    if not force:
        for path in folder.rglob("*"):
            Output(path).require_overwritable()


def _run_export(build: Build, model: ModelHandle, work: Work) -> Artifact:
    """Run the stage in this process. Its manifest lets `score` and `compare` tell what the model was trained on."""
    from ...publishing.export.stage import run

    record, settings = open_record(build, work), ExportSettings(**build.located_settings())
    work.output.mkdir()
    seen_data = {settings.model: model.seen_data.model_dump(mode="json")}
    metrics = run(settings, Context(build.stage.name, work.folder, work.output, seen_data=seen_data))
    ending = {"metrics": metrics, "environment": versions(), "files": sync_and_checksum(work.output)}
    write_json(work.output / MANIFEST, {"format_version": FORMAT_VERSION} | record | ending)
    return Artifact(work.output)


def _copy_export(source: Path, folder: Path, force: bool) -> None:
    """Copy every file as a draft, and only then give the drafts their names."""
    files = files_under(source)
    with ExitStack() as drafts:
        for name, file in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, drafts.enter_context(Output(folder / name, force).atomic_write()))
    # If an earlier model left one of these, it would be loaded as part of this one.
    for name in {DOMAIN, ORIGINAL_WEIGHTS, SCRIPT, SPANS_SCRIPT} - files.keys():
        Output(folder / name, force).require_overwritable()
        (folder / name).unlink(missing_ok=True)
