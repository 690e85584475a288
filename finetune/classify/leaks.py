"""The dev and test texts that a model meets before it is scored on them."""

from pathlib import Path

from ...core.arrow import Rows
from ...core.errors import UserError
from ...core.progress import say
from ...core.stage import Context, Metrics
from ...corpus.minhash import Texts
from ..evaluation import Evaluator, learnt_rows
from ..exposure import Exposure
from ..scores import CROSS_VALIDATION
from ..splits import Splits, manifest_of
from .examples import task_for, variants_of
from .settings import ClassifySettings


def evaluator_for(settings: ClassifySettings, splits: Splits, context: Context) -> Evaluator:
    """Refuses a training for which no held-out row would be left to choose on."""
    task, values = task_for(splits, settings), settings.model_dump()
    variants_of(splits, settings)  # objects to an unknown variant
    inputs = {key: Exposure.of(values[key], context) for key in ("encoder", "teacher")}
    members = {member: Exposure.of(member, context) for member in settings.members}
    for member, exposure in members.items() if settings.folds else ():
        answers = exposure.answers_before_dev(splits.folder)
        if exposure.has_learnt_from(splits.folder) and not (answers and answers.split == CROSS_VALIDATION):
            name = manifest_of(Path(member))["name"]
            raise UserError(f"members: {name} has learnt these rows. To cross-validate it, give it folds too.")
    evaluator = Evaluator(task, splits, values, learnt_rows(splits, values, inputs.values(), members.values()))
    if not (evaluator.judges if settings.folds else evaluator.unseen("dev")).any():
        for key, exposure in [*inputs.items(), *(("members", each) for each in members.values())]:
            if exposure.has_learnt(splits["dev"]["text"]).any():
                raise UserError(
                    f"{key}: that model has learnt the rows that this stage is scored on, which would inflate the "
                    "score. Name one that was trained without them: one without refit or folds, or on other data."
                )
        # Training that an earlier release began on such a dataset is finished, but gets no dev score.
        if not any(context.work.rglob("snapshot.safetensors")):
            raise UserError(
                "data: every row of dev is in train too, as a copy or by its author. "
                "Rebuild the dataset with --force, which keeps them apart."
            )
    return evaluator


def leaks(evaluator: Evaluator, context: Context) -> Metrics:
    """For each split, the rows that were learnt and so give no score, and those that pretraining read unlabelled."""
    splits = {name: split for name, split in evaluator.splits.items() if name != CROSS_VALIDATION}
    keys = {name: Texts(split["text"]).keys().to_pylist() for name, split in splits.items()}
    wanted = {key for each in keys.values() for key in each} - {None}
    batches = (batch["text"].to_pylist() for corpus in context.corpora for batch in Rows(corpus).batches())
    met = {key for texts in batches for key in wanted.intersection(Texts(texts).keys().to_pylist())}
    counts = {
        name: {"train": len(rows), "pretraining": sum(key in met for key in keys.get(name, []))}
        for name, rows in evaluator.left_out.items()
    }
    for name in (name for name in splits if counts[name]["pretraining"]):
        say(
            f"{context.name}: {counts[name]['pretraining']} of {len(keys[name])} {name} texts are also in the "
            "pretraining corpus, without their labels. List this dataset under its exclude."
        )
    return counts
