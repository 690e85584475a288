"""Knowledge distillation: a teacher's probabilities on a corpus become soft targets beside the gold labels."""

from pathlib import Path

import numpy as np
from scipy.special import softmax

from ...core.array_cache import ArrayCache
from ...core.arrow import ArrowShards
from ...core.distributed import broadcast
from ...core.errors import UserError
from ...core.files import checksum, json_digest, visible_files
from ...core.progress import say
from ...core.stage import Context
from ...core.stateless_random import permute
from ...corpus.minhash import TextHasher
from ...inference.classifier import Classifier, Floats
from ...inference.loading import load_classifier
from ...tasks.task import Task
from ..splits import Columns
from .examples import Examples
from .settings import ClassifySettings
from .training import ModelTrainer

BLOCK = 1024  # the tweets in one cache file, which is the most work that a stop can lose


def pseudo_labelled_examples(
    settings: ClassifySettings, task: Task, splits: dict[str, Columns], trainer: ModelTrainer
) -> Examples:
    """Return a sample of the corpus with the teacher's probabilities. Every rank must call this."""
    folder, context = Path(str(settings.teacher)), trainer.context
    teacher = load_classifier(folder, str(trainer.hardware.device))
    if teacher.task.name != task.name:
        raise UserError(f"teacher: it is a {teacher.task.name} model, and the dataset's task is {task.name}.")
    if teacher.reads_context:
        raise UserError("teacher: it reads a context beside each text, and a corpus has none. Name another teacher.")
    label_map = _label_map(teacher.labels, task.labels, settings.teacher_labels)
    texts = _sample(ArrowShards(str(settings.corpus)), settings.teacher_examples)
    cache = (context.cache or context.work) / broadcast(_content_hash(folder) if context.is_main_process else "")
    soft_targets = _teacher_probabilities(teacher, texts, cache, context) @ label_map
    most_probable = [task.labels[at] for at in soft_targets.argmax(axis=1)]
    return Examples(task, texts, None, most_probable, soft_targets).take(_unlabelled(texts, splits))


def _content_hash(teacher: Path) -> str:
    """Return a hash of the teacher's files, which does not depend on its name or version."""
    return json_digest([checksum(path) for path in visible_files(teacher) if path.name != "manifest.json"])[:16]


def _label_map(theirs: list[str], ours: list[str], renamed: dict[str, str]) -> Floats:
    """Return the matrix that maps the teacher's probabilities to our labels. Several may add up to one of ours."""
    names = [renamed.get(label, label) for label in theirs]
    if set(names) != set(ours) or renamed.keys() - set(theirs):
        raise UserError(
            f"teacher: it answers {', '.join(theirs)}, and the data has {', '.join(ours)}. "
            f"Map the first to the second under teacher_labels, as in {{{theirs[0]}: {ours[0]}}}."
        )
    return np.eye(len(ours))[list(map(ours.index, names))]


def _sample(corpus: ArrowShards, most: int | None) -> list[str]:
    """Return texts in a fixed shuffled order, so that a larger sample begins with a smaller one's cached blocks."""
    size = len(corpus)
    chosen = permute(np.arange(min(size, most or size)), size, 0)
    rows, texts, start = np.sort(chosen), [], 0
    for batch in corpus.batches():
        first, last = np.searchsorted(rows, [start, start + len(batch)])
        texts += batch["text"].take(rows[first:last] - start).to_pylist()
        start += len(batch)
    return [texts[place] for place in np.searchsorted(rows, chosen)]


def _unlabelled(texts: list[str], splits: dict[str, Columns]) -> np.ndarray:
    """Return the rows that are in no split, since a gold label is better and dev and test must stay unseen."""
    known = {key for split in splits.values() for key in TextHasher(split["text"]).keys().to_pylist()} - {None}
    return np.flatnonzero([key not in known for key in TextHasher(texts).keys().to_pylist()])


def _teacher_probabilities(teacher: Classifier, texts: list[str], folder: Path, context: Context) -> Floats:
    """Compute or load the probabilities. A block's file is named by its texts, so any student can reuse it."""
    blocks = (texts[start : start + BLOCK] for start in range(0, len(texts), BLOCK))
    named = [(json_digest(block)[:32], block) for block in blocks]
    cache, by_name = ArrayCache(folder, context), dict(named)
    missing = cache.missing(list(by_name))
    if context.is_main_process:
        new = sum(len(by_name[name]) for name in missing)
        say(f"{context.name}: the teacher labels {new:,} tweets; {len(texts) - new:,} more were cached")

    def probabilities(name: str) -> np.ndarray:
        return softmax(teacher.logits(by_name[name]), axis=1).astype(np.float32)

    cache.fill(missing, probabilities, "the teacher's answers")
    return np.concatenate([cache.load(name) for name, _ in named]).astype(np.float64)
