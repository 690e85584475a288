"""Shares for a file and its groups: which labelled rows to trust, and for what."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import binomtest, mannwhitneyu, norm

from ....core.errors import UserError, listed
from ....core.progress import say, warn
from ....corpus.readers import Layout, Record
from ....corpus.settings import WHOLE_SPLIT
from ....inference.classifier import Classifier, Floats
from ....scoring.resemblance import FOLDS, resemblance, sampled
from ....scoring.shares import Sample, Shares, from_error_rates, from_random_sample
from ...run.models import Model
from ..arguments import mention_cuts, require_contexts, texts_of
from .evidence import Evidence, keys_of, read_texts
from .groups import BLANK

FEWEST_LABELS, FEWEST_IN_A_GROUP, ENOUGH_IN_A_GROUP = 10, 8, 20
USELESS_WIDTH = 0.6
COMPARED_TEXTS = 2000
CHANCE = 0.0005  # of each test's objecting to a sample that is random
PLAIN_GAP = 0.03  # in mean probability; a smaller one may lie between the folds' models and the last
PLAINLY_APART = 0.65  # how often one of the file's texts must outrank a labelled one, where chance is a half


@dataclass(frozen=True)
class Group:
    name: str
    texts: int
    labelled: int
    shares: Shares


def labelled_rows(model: Model, classifier: Classifier, own: Evidence, file: Path | None, layout: Layout) -> Evidence:
    """Those of `file`, or else the model's own, less any that cannot show how it errs on the rest."""
    evidence = own
    if file:
        records = [each for each in read_texts([file], layout.only(*layout.wanted, "label")) if each.label]
        require_contexts(classifier, records)
        if stranger := next((record for record in records if record.label not in own.labels), None):
            raise UserError(f"{stranger.place}: the label '{stranger.label}' is not among the model's {own.labels}.")
        held = dict(zip(keys_of(own.records), own.records, strict=True))
        learnt = zip(records, keys_of(records), own.exposure.has_learnt(texts_of(records)), strict=True)
        usable = [record for record, key, spent in learnt if key in held or not spent]
        for record, key in zip(usable, keys_of(usable), strict=True):
            record.round = record.round or (held[key].round if key in held else None)
        if len(usable) < len(records):
            say(f"{len(records) - len(usable):,} labelled rows are left out, because the model has learnt them.")
        evidence = Evidence(usable, own.answers(classifier, usable), own.labels, own.exposure)
    sample = evidence.at_random()
    if chosen := len(evidence.records) - len(sample.records):
        say(f"The {chosen:,} labelled rows that suggest chose are left out, because they are no random sample.")
    if len(sample.records) < FEWEST_LABELS:
        raise UserError(
            f"To allow for the model's mistakes it takes at least {FEWEST_LABELS} labelled rows, and "
            f"{file or model.label} has {len(sample.records)} that can be used. Label about 150 rows of your file, "
            "picked at random, and give them with --labelled FILE."
        )
    return sample


def count(
    classifier: Classifier, own: Evidence, labelled: Evidence, records: list[Record], groups: list[str | None] | None
) -> list[Group]:
    """The whole, and then each group. Says what the figures rest on."""
    probabilities, places = own.answers(classifier, records), _places(labelled.records, records)
    mention_cuts(classifier.texts_cut, "texts")
    sample = Sample(labelled.probabilities, labelled.truth, places >= 0)
    names = np.array([name or BLANK for name in groups or []], object)
    objection = None
    if others := [records[row] for row in np.setdiff1d(np.arange(len(records)), places)]:
        objection = (
            _unlike_in_groups(names, places)
            or _unlike_in_answers(sample, probabilities)
            or _unlike_in_wording(labelled.records, others)
        )
    else:  # every text has its label, so those of other texts have nothing to add
        sample, places = sample[places >= 0], places[places >= 0]
    if objection and sample.inside.mean() > 0.5:
        raise UserError(
            f"The {len(sample):,} labelled rows are no random sample of this file: {objection}. Whatever made someone "
            "pick them would bias every share. Label about 150 rows, picked at random, and give them with "
            "--labelled FILE."
        )
    if objection:  # they are of other texts, so it is the model's error rates that carry over
        warn(
            f"the {len(sample):,} labelled rows are no random sample of this file: {objection}. The shares therefore "
            "assume that the model makes the same mistakes on both, which may be false. For figures that you can "
            "defend, label about 150 rows of this file, picked at random, and give them with --labelled FILE."
        )
    else:
        where = "" if sample.inside.all() else f" {(~sample.inside).sum():,} of them are not in the file."
        say(f"The intervals assume that the {len(sample):,} labelled rows are a random sample of such texts.{where}")
    whole = from_error_rates(sample, probabilities) if objection else from_random_sample(sample, probabilities)
    counted, borrowing = [Group(WHOLE_SPLIT, len(records), len(sample), whole)], 0
    for name in sorted(set(names), key=_in_order):
        answers, own_rows = probabilities[names == name], sample[sample.inside & (names[places] == name)]
        own_shares = from_random_sample(own_rows, answers) if len(own_rows) and not objection else None
        if own_shares and len(own_rows) >= min(ENOUGH_IN_A_GROUP, len(answers)):
            shares = own_shares
        else:
            shares = from_error_rates(sample, answers, None if objection else probabilities.mean(axis=0))
            if own_shares and len(own_rows) >= FEWEST_IN_A_GROUP and own_shares.width < shares.width:
                shares = own_shares
        borrowing += shares is not own_shares
        counted.append(Group(f"'{name}'" if name == WHOLE_SPLIT else name, len(answers), len(own_rows), shares))
    if borrowing and not objection:
        say(
            f"{borrowing:,} of the {len(counted) - 1:,} groups have few labelled rows, so their shares also assume "
            "that the model makes the same mistakes in them as in the whole file. That often fails between countries "
            f"or topics. With {ENOUGH_IN_A_GROUP} random labelled rows of its own, a group needs no such assumption."
        )
    if vague := [group.name for group in counted if group.shares.width > USELESS_WIDTH]:
        warn(f"the intervals of {listed(vague)} are so wide that their shares say next to nothing. Label more rows.")
    return counted


def _in_order(name: str) -> tuple[bool, str]:
    return name == BLANK, name.zfill(20) if name.isdecimal() else name


def _places(labelled: list[Record], records: list[Record]) -> np.ndarray:
    """Where each labelled text is in the file, or -1. Among copies of a text, its id decides."""
    rows: dict[object, int] = {}
    for row, (record, key) in enumerate(zip(records, keys_of(records), strict=True)):
        rows.setdefault(key, row)
        rows.setdefault((key, record.id), row)
    pairs = zip(labelled, keys_of(labelled), strict=True)
    return np.array([rows.get((key, record.id), rows.get(key, -1)) for record, key in pairs])


def _unlike_in_groups(names: np.ndarray, places: np.ndarray) -> str | None:
    """Neighbouring groups are joined into five parts at most, so that the test has rows enough in each."""
    if not len(names) or (places >= 0).sum() < FEWEST_LABELS:
        return None
    ordered = np.sort(names)
    parts = np.unique(np.searchsorted(ordered, names) * 5 // len(names), return_inverse=True)[1]
    found, sizes = parts[places[places >= 0]], np.bincount(parts) / len(names)
    chances = (binomtest(int((found == part).sum()), len(found), size).pvalue for part, size in enumerate(sizes))
    return "they come mostly from some of the groups" if min(chances) < CHANCE else None


def _unlike_in_answers(sample: Sample, probabilities: Floats) -> str | None:
    counts = set(Counter(sample.truth.tolist()).values())
    if len(counts) == 1 and len(set(sample.truth)) > 2:  # two labels tie too often by chance
        return "each label has exactly as many rows"
    gaps = np.abs(sample.probabilities.mean(axis=0) - probabilities.mean(axis=0))
    errors = sample.probabilities.std(axis=0) * np.sqrt(1 / len(sample) + 1 / len(probabilities))
    plain = gaps > np.maximum(PLAIN_GAP, norm.isf(CHANCE / 2) * errors)
    return "the model finds another mix of labels in them" if plain.any() else None


def _unlike_in_wording(labelled: list[Record], others: list[Record]) -> str | None:
    if len(others) < FOLDS:
        return None
    ours, theirs = resemblance(*(sampled(texts_of(each), COMPARED_TEXTS) for each in (labelled, others)))
    outranking, chance = mannwhitneyu(theirs, ours, alternative="greater")
    apart = chance < CHANCE and outranking > PLAINLY_APART * len(ours) * len(theirs)
    return "they are worded differently from the rest" if apart else None
