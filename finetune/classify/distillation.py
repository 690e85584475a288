"""Tweets of a corpus with a teacher's probabilities, for a student to learn beside the gold labels."""

from pathlib import Path

import numpy as np
from scipy.special import softmax

from ...core.array_cache import ArrayCache
from ...core.arrow import Rows
from ...core.errors import UserError
from ...core.files import checksum, digest, visible_files
from ...core.keyed import shuffled
from ...core.progress import say
from ...core.ranks import Hardware, from_leader
from ...core.stage import Context
from ...corpus.minhash import Texts
from ...inference.classifier import Classifier, Floats
from ...inference.loading import load_classifier
from ...tasks.task import Task
from ..splits import Columns
from .examples import Examples
from .settings import ClassifySettings

BLOCK = 1024  # tweets to a file, which is the most work that a stop can lose


def taught_examples(
    settings: ClassifySettings, task: Task, splits: dict[str, Columns], context: Context, hardware: Hardware
) -> Examples:
    """Every rank must call this."""
    folder = Path(str(settings.teacher))
    teacher = load_classifier(folder, str(hardware.device))
    if teacher.task.name != task.name:
        raise UserError(f"teacher: it is a {teacher.task.name} model, and the dataset's task is {task.name}.")
    if teacher.reads_context:
        raise UserError("teacher: it reads a context beside each text, and a corpus has none. Name another teacher.")
    as_ours = _label_map(teacher.labels, task.labels, settings.teacher_labels)
    texts = _sample(Rows(str(settings.corpus)), settings.teacher_examples)
    kept = (context.cache or context.work) / from_leader(_identity(folder) if context.leads else "")
    spreads = _answers(teacher, texts, kept, context) @ as_ours
    likeliest = [task.labels[at] for at in spreads.argmax(axis=1)]
    return Examples(task, texts, None, likeliest, spreads).take(_unlabelled(texts, splits))


def _identity(teacher: Path) -> str:
    """By its content, whatever its name or version."""
    return digest([checksum(path) for path in visible_files(teacher) if path.name != "manifest.json"])[:16]


def _label_map(theirs: list[str], ours: list[str], renamed: dict[str, str]) -> Floats:
    """[their labels, ours]. Several of theirs may add up to one of ours."""
    names = [renamed.get(label, label) for label in theirs]
    if set(names) != set(ours) or renamed.keys() - set(theirs):
        raise UserError(
            f"teacher: it answers {', '.join(theirs)}, and the data has {', '.join(ours)}. "
            f"Map the first to the second under teacher_labels, as in {{{theirs[0]}: {ours[0]}}}."
        )
    return np.eye(len(ours))[list(map(ours.index, names))]


def _sample(corpus: Rows, most: int | None) -> list[str]:
    """In a shuffled order that no seed changes, so that a larger sample begins with a smaller one's blocks."""
    size = len(corpus)
    chosen = shuffled(np.arange(min(size, most or size)), size, 0)
    rows, texts, start = np.sort(chosen), [], 0
    for batch in corpus.batches():
        first, last = np.searchsorted(rows, [start, start + len(batch)])
        texts += batch["text"].take(rows[first:last] - start).to_pylist()
        start += len(batch)
    return [texts[place] for place in np.searchsorted(rows, chosen)]


def _unlabelled(texts: list[str], splits: dict[str, Columns]) -> np.ndarray:
    """The rows that are in no split of the data: a gold label beats the teacher's, and dev and test stay unseen."""
    known = {key for split in splits.values() for key in Texts(split["text"]).keys().to_pylist()} - {None}
    return np.flatnonzero([key not in known for key in Texts(texts).keys().to_pylist()])


def _answers(teacher: Classifier, texts: list[str], folder: Path, context: Context) -> Floats:
    """A block's file is named by its texts, so it serves any student, trial or seed."""
    blocks = (texts[start : start + BLOCK] for start in range(0, len(texts), BLOCK))
    named = [(digest(block)[:32], block) for block in blocks]
    cache, by_name = ArrayCache(folder, context), dict(named)
    missing = cache.missing(list(by_name))
    if context.leads:
        new = sum(len(by_name[name]) for name in missing)
        say(f"{context.name}: the teacher labels {new:,} tweets; its answers to {len(texts) - new:,} were kept")

    def probabilities(name: str) -> np.ndarray:
        return softmax(teacher.logits(by_name[name]), axis=1).astype(np.float32)

    cache.fill(missing, probabilities, "the teacher's answers")
    return np.concatenate([cache.load(name) for name, _ in named]).astype(np.float64)
