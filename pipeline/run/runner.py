"""Running a plan. For each stage the runner takes the lock, launches the workers and commits the artifact."""

import platform
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from itertools import islice
from typing import Any

from ... import __version__
from ...core.errors import Failure, Stopped, UserError
from ...core.files import discard, empty_folder, read_json, write_json
from ...core.locks import Busy, locked
from ...core.progress import format_duration, say, warn
from ...core.settings import Input, TrainingResources, parse_duration, with_defaults
from ...inference.formats import variant_folders
from ...pretrain.checkpoint_index import STATE, list_checkpoints
from ..kinds import KINDS
from ..store.integrity import remember_hashes, require_intact, share_encoder
from ..store.lineage import unscreened_corpora
from ..store.scores import seen_data_at
from ..store.store import TRACKERS, Artifact, Store, Work, readable
from .build import Build
from .launch import Placement, StopRequests, launch, on_this_machine
from .plan import Decision, Plan
from .plugins import PLUGINS

LIBRARIES = ("torch", "deepspeed", "transformers", "tokenizers", "datasets", "accelerate", "duckdb", "numpy")


def run_plan(plan: Plan, consent: bool = False, pilot_steps: int | None = None) -> dict[str, Artifact]:
    """Run or reuse each stage on this machine, and return the artifacts by name. `consent` is `--yes`."""
    for decision in plan.preview(fetch=True):
        require_consent(decision, consent)
    done: dict[str, Artifact] = {}
    plan.store.remember_recipe(plan.recipe.document.path)
    with StopRequests() as stop:
        for stage in plan.stages:
            if stop.received:
                raise Stopped(f"Stopped before {stage.name}. Run the same command to go on.")
            # It is decided again, because only now are the stage's inputs known.
            decision = plan.decide(stage, done)
            require_consent(decision, consent)
            try:
                with on_this_machine(stage.settings.resources) as placement:
                    done[stage.name] = execute_stage(decision, plan.store, placement, stop, pilot_steps)
            except Stopped as error:
                again = "the command without --force" if decision.restart else "the same command"
                if pilot_steps:
                    again += ", less --stop-after,"
                raise Stopped(f"{stage.name}: {error} Run {again} to go on.") from None
            except Failure as error:
                raise type(error)(f"{stage.name}: {error}") from None
    return done


def require_consent(decision: Decision, consent: bool) -> None:
    """Refuse to redo costly work without `--yes`."""
    if decision.needs_consent and not consent:
        raise UserError(decision.needs_consent)


def execute_stage(
    decision: Decision, store: Store, placement: Placement, stop: StopRequests, pilot_steps: int | None = None
) -> Artifact:
    """Reuse, resume or run one stage, and return its artifact."""
    build, name = decision.build, decision.build.stage.name
    work = store.work(name, build.fingerprint)
    if decision.reuse:
        say(f"{name}: {decision.reason}")
        artifact = _reuse(store, decision.reuse, work)
        return _score_new_probes(decision, artifact, work, placement, stop) if decision.new_probes else artifact
    with locked(work.lock_file):
        # Another run may have finished it between the decision and the lock.
        if (
            not decision.restart
            and not work.folder.exists()
            and (found := store.with_fingerprint(name, build.fingerprint))
        ):
            return found
        require_intact_inputs(build, store)
        say(f"{name}: running ({decision.reason})")
        if decision.restart and work.folder.exists():
            discard(work.folder)
        empty_folder(work.output)
        _keep_plugin_source(build, work)
        record = open_record(build, work)
        began = time.monotonic() - record["seconds"]

        def record_time() -> None:
            record["seconds"] = round(time.monotonic() - began, 1)
            with suppress(OSError):  # a full disk is for the stage to report
                write_json(work.record_file, record)

        try:
            job = job_for(build, work, pilot_steps)
            job["context"]["corpora"] = list(_corpora_to_scan(build, store))
            metrics = launch(job, placement, stop, record_time)
        finally:
            record_time()
        environment = versions() | {"platform": platform.platform(), "processes": placement.ranks}
        ending = {"metrics": metrics, "environment": environment, "finished": _now()}
        artifact = store.commit(work, record | ending)
        share_encoder(store, artifact)
        remember_hashes(store, artifact)
    say(f"{name}: built {artifact.ref} in {format_duration(record['seconds'])}")
    return artifact


def _keep_plugin_source(build: Build, work: Work) -> None:
    """Copy it to the output, as a record of what ran. Nothing imports that copy."""
    for module in build.plugin_modules:
        (file := work.output / PLUGINS / module.record["file"]).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(module.code, "utf-8")


def _score_new_probes(
    decision: Decision, artifact: Artifact, work: Work, placement: Placement, stop: StopRequests
) -> Artifact:
    """Score them on a finished pretraining, and keep the results beside it, since an artifact never changes."""
    with locked(work.lock_file):
        empty_folder(work.output)
        new, old = launch(job_of(decision, work), placement, stop, lambda: None), artifact.late_probes
        inputs = [*old["inputs"], *(each.record for each in decision.new_probes)]
        metrics = with_defaults(new["metrics"], old["metrics"])
        write_json(artifact.late_probes_file, {"inputs": inputs, "metrics": metrics, "log": old["log"] + new["log"]})
        discard(work.folder)
    return Artifact(artifact.folder)


def job_of(decision: Decision, work: Work) -> dict[str, Any]:
    """Return the message for a decision that has work: its build, or else its new probes."""
    job = job_for(decision.build, work)
    if not (run := decision.reuse):
        return job
    last, states = run.record["metrics"], (each / STATE for each in list_checkpoints(run.folder).values())
    counters = {path.parent: read_json(path) for path in states if path.exists()}
    kept = {folder: state for folder, state in counters.items() if state["step"] < last["steps"]}
    models = {
        str(folder): {"step": state["step"], "tokens": state["tokens"]}
        for folder, state in (kept | {run.folder: last | {"step": last["steps"]}}).items()
    }
    probes = [str(each.path) for each in decision.new_probes]
    return job | {"kind": "probes", "settings": job["settings"] | {"probes": probes, "models": models}}


def require_intact_inputs(build: Build, store: Store) -> None:
    for stored in filter(None, (source.stored for group in build.sources.values() for source in group)):
        require_intact(store, stored, thoroughly=True)


def _corpora_to_scan(build: Build, store: Store) -> Iterator[str]:
    """Yield the pretraining corpora that the stage should search for its dev and test texts."""
    if not KINDS[build.stage.kind].scans_corpora:
        return
    for corpus in unscreened_corpora(store, build.inputs):
        try:
            assert isinstance(corpus, Artifact)
            require_intact(store, corpus)
            yield str(corpus.folder)
        except Failure as error:
            warn(f"{error} It is not searched for dev and test texts.")


def job_for(build: Build, work: Work, pilot_steps: int | None = None) -> dict[str, Any]:
    """Return the message that tells a worker what to run."""
    resources = build.stage.settings.resources
    limit = resources.time_limit if isinstance(resources, TrainingResources) else None
    context = {
        "name": build.stage.name,
        "work": str(work.folder),
        "output": str(work.output),
        "cache": str(work.cache),
        "trackers": str(work.cache.with_name(TRACKERS)),
        "input_names": {str(each.path): each.label for group in build.sources.values() for each in group},
        "deadline": time.time() + parse_duration(limit) if limit else None,
        "pilot_steps": pilot_steps,
        "begun_with": build.begun_with,
        "seen_data": _seen_data(build, Store(work.folder.parents[2])),
    }
    modules = {each.label: {"path": str(each.path), "text": each.code} for each in build.plugin_modules}
    return {"kind": build.stage.kind, "settings": build.located_settings(), "context": context, "modules": modules}


def _seen_data(build: Build, store: Store) -> dict[str, Any]:
    """What each model among the inputs has learnt, if it may be a classifier or come from one."""
    models = (
        build.sources[key] for key, _, mark in build.stage.marked(Input) if mark.external and key != ("tokenizer",)
    )
    folders = (path for group in models for each in group for path in (each.path, *variant_folders(each.path).values()))
    return {str(folder): seen_data_at(folder, store).model_dump(mode="json") for folder in folders}


def _reuse(store: Store, artifact: Artifact, work: Work) -> Artifact:
    store.make_current(artifact)
    # A crash just after the commit leaves the work folder behind.
    if work.record_file.exists() and readable(work) and work.record["started"] == artifact.record["started"]:
        with suppress(Busy), locked(work.lock_file):
            discard(work.folder)
    return artifact


def open_record(build: Build, work: Work) -> dict[str, Any]:
    """Write the record of a run that starts or resumes, and return it."""
    earlier = work.record if work.record_file.exists() and readable(work) else {}
    record = {
        "name": build.stage.name,
        "kind": build.stage.kind,
        "fingerprint": build.fingerprint,
        "settings": build.stage.settings.model_dump(mode="json"),
        "inputs": build.inputs,
        "begun_with": earlier.get("begun_with", __version__),
        "started": earlier.get("started", _now()),
        "seconds": earlier.get("seconds", 0.0),
    }
    write_json(work.record_file, record)
    return record


def versions() -> dict[str, str]:
    """Return the versions that a manifest records. A machine that only trains may lack some of the libraries."""
    libraries = {
        library: each.version for library in LIBRARIES for each in islice(metadata.distributions(name=library), 1)
    }
    return {"tuitbert": __version__, "python": platform.python_version(), **libraries}


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
