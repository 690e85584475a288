"""Chooses rows for a dataset's splits: a stratified, grouped dev split, random samples, and domain selection."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from math import ceil

import numpy as np
from numpy.typing import NDArray

from ..core.errors import UserError
from ..core.stateless_random import random_bits
from .copies import author_columns, duplicate_groups
from .readers.record import Record, texts_of

MAX_TARGET_TEXTS = 20_000  # Domain selection learns from a sample of at most this many texts.


def hold_out(records: Sequence[Record], strata: Sequence[Hashable], share: float, seed: int) -> NDArray[np.bool_]:
    """Return the mask of a stratified dev split. Duplicates, near duplicates and one author's rows stay together."""
    authors = author_columns([record.author for record in records])
    groups = duplicate_groups(texts_of(records), *authors)
    # The rows that active learning chose are harder than the rest, so they are held out only if there are no others.
    all_suggested = all(record.round for record in records)
    group_strata: dict[int, Counter] = defaultdict(Counter)
    for row in _shuffled(len(records), seed).tolist():
        if all_suggested or not records[row].round:
            group_strata[int(groups[row])][strata[row]] += 1
    if not (held_out := _choose_groups(group_strata, share)):
        problem = "no label has two rows that are not copies or near copies"
        if authors:
            problem += ", by different authors. To score on authors that the model knows, set columns: {author: }"
        raise UserError(f"Train is too small to hold out a dev split: {problem}.")
    return np.isin(groups, list(held_out))


def _choose_groups(group_strata: dict[int, Counter], share: float) -> set[int]:
    """Greedily choose groups that come close to `share` of each stratum, and leave train some rows of every one.

    `group_strata` counts each group's rows by stratum, and lists the groups in the order in which to try them.
    """
    sizes, taken, chosen = Counter(), Counter(), set()
    for counts in group_strata.values():
        sizes.update(counts)
    wanted = {stratum: max(1, round(share * size)) for stratum, size in sizes.items()}

    def take(group: int) -> None:
        if all(taken[stratum] + count < sizes[stratum] for stratum, count in group_strata[group].items()):
            chosen.add(group)
            taken.update(group_strata[group])

    for group, counts in group_strata.items():
        shortfalls = [(wanted[stratum] - taken[stratum], count) for stratum, count in counts.items()]
        if sum(abs(shortfall - count) - abs(shortfall) for shortfall, count in shortfalls) < 0:
            take(group)
    # A stratum whose groups are all far too large gives up the smallest.
    for group in sorted(group_strata, key=lambda group: group_strata[group].total()):
        if not any(taken[stratum] for stratum in group_strata[group]):
            take(group)
    return chosen


def sample_rows(rows: int, size: int, seed: int) -> list[int]:
    """Return a sorted random sample of at most `size` row numbers, independent of the dev split with this seed."""
    return sorted(_shuffled(rows, seed + 1)[:size].tolist())


def most_similar_rows(
    texts: list[str], strata: Sequence[Hashable], target_texts: list[str], share: float, seed: int
) -> list[int]:
    """Return the `share` of rows that most resemble the target domain (after Ma et al., 2019).

    They are chosen within each stratum, so that the distribution of the labels stays the same.
    """
    from ..scoring.domain_shift import FOLDS, domain_margins, sample_texts

    if min(len(texts), len(target_texts)) < FOLDS:
        raise UserError(f"like: it takes at least {FOLDS} texts there, and as many in train, to tell what is alike.")
    similarity = domain_margins(texts, sample_texts(target_texts, MAX_TARGET_TEXTS, seed))[0]
    ranked = defaultdict(list)
    for row in np.argsort(-similarity, kind="stable").tolist():
        ranked[strata[row]].append(row)
    return sorted(row for rows in ranked.values() for row in rows[: ceil(share * len(rows))])


def _shuffled(rows: int, seed: int) -> NDArray[np.int64]:
    return np.argsort(random_bits(seed, np.arange(rows)))
