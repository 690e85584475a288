"""The digest of a crowd of tweets: a few of them, each with the size, the keywords and the labels of its theme."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.markup import escape_controls, html_page
from .crowd import Crowd, DistinctTweet
from .themes import NO_THEME, ThemeModel, Vectors, without_addresses

if TYPE_CHECKING:
    from ..inference.classifier import Classifier
    from ..inference.loading import SupportsEmbed

SAMPLE_SIZE = 2000  # the themes are found among this many different tweets, which bounds the memory
BATCH_SIZE = 1024
# The themes are clear if this many of the tweets use a keyword of their own. Of unrelated tweets, 50 to 80% do.
MIN_CLEAR_SHARE = 0.85


@dataclass(frozen=True)
class Theme:
    """A whole tweet, and the theme that it stands for."""

    group: str | None
    id: str
    text: str
    count: int  # the tweets of the theme, with their copies
    copies: int  # of this very tweet, itself included
    words: list[str]  # those that set the theme apart
    labels: dict[str, int] | None  # how many of its tweets a classifier gives each label


@dataclass(frozen=True)
class GroupDigest:
    """The themes of one group, from the largest down. Their counts and `no_theme` add up to `tweets`."""

    group: str | None
    tweets: int
    no_theme: int
    clear: bool  # whether nearly all the tweets use a keyword of their theme
    themes: list[Theme]

    @property
    def heading(self) -> str:
        name = f"{self.group}: " if self.group else ""
        warning = "" if self.clear else " There are no clear themes, so read the counts as rough."
        return f"{name}{self.tweets:,} tweets, of which {self.no_theme:,} fit no theme.{warning}"


@dataclass(frozen=True)
class Digest:
    """What `digest` found. Iterating gives every group's themes, and printing it gives the command's text."""

    groups: list[GroupDigest] = field(default_factory=list)

    def __iter__(self) -> Iterator[Theme]:
        return (theme for group in self.groups for theme in group.themes)

    def __len__(self) -> int:
        return sum(len(group.themes) for group in self.groups)

    def lines(self) -> list[dict[str, Any]]:
        """Return the objects of `digest --json`: each theme, with the totals of its group."""
        return [
            asdict(theme) | {"tweets": group.tweets, "no_theme": group.no_theme, "clear": group.clear}
            for group in self.groups
            for theme in group.themes
        ]

    def rows(self) -> list[dict[str, Any]]:
        """Return the same with one value in each cell, and a column for each label, named as in `label:P`."""
        rows: list[dict[str, Any]] = [line | {"words": ", ".join(line["words"])} for line in self.lines()]
        labels = [{f"label:{name}": count for name, count in (row.pop("labels") or {}).items()} for row in rows]
        return [row | each for row, each in zip(rows, labels, strict=True)]

    def _repr_html_(self) -> str:
        rows = self.rows()
        cells = (["" if cell is None else cell for cell in row.values()] for row in rows)
        return html_page([tuple(rows[0]), *cells], [group.heading for group in self.groups])

    def __str__(self) -> str:
        paragraphs = []
        for group in self.groups:
            paragraphs.append(" ".join(group.heading.split()))
            for theme in group.themes:
                labels = ", ".join(f"{name} {count / theme.count:.0%}" for name, count in (theme.labels or {}).items())
                share = f"{theme.count:,} ({theme.count / group.tweets:.0%})"
                source = f"id {theme.id}" + (f", {theme.copies:,} copies" if theme.copies > 1 else "")
                facts = " | ".join(filter(None, [share, ", ".join(theme.words), labels]))
                paragraphs.append(f"  {facts}\n  {' '.join(f'{theme.text} [{source}]'.split())}")
        return escape_controls("\n\n".join(paragraphs))


@dataclass
class _Tally:
    """What one pass over a group has counted for a theme."""

    count: int = 0
    with_keyword: int = 0
    labels: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Digester:
    k: int
    language: str
    embedder: "SupportsEmbed | None" = None
    classifier: "Classifier | None" = None

    def digest(self, crowd: Crowd, group: str, title: str | None) -> GroupDigest:
        """Find the themes in a sample of the group, and then count all its tweets. `title` names it in the result."""
        sample, weights = crowd.sample(group, SAMPLE_SIZE)
        model, shown, vectors = None, sample, {}
        if len(sample) > self.k:
            embedded = self._embed(sample, vectors)
            if embedded is not None:
                vectors = {tweet.key: vector for tweet, vector in zip(sample, embedded, strict=True)}
            model = ThemeModel([tweet.text for tweet in sample], np.array(weights), embedded, self.k, self.language)
            # If no tweet is like another, one of them is shown for itself alone.
            shown = [sample[each.representative] for each in model.clusters] or [max(sample, key=lambda t: t.copies)]

        own = {tweet.key: theme for theme, tweet in enumerate(shown)}
        tallies = {theme: _Tally() for theme in (NO_THEME, *own.values())}
        tweets = crowd.tweets(group)
        while batch := list(islice(tweets, BATCH_SIZE)):
            themes, has_keyword = [NO_THEME] * len(batch), [False] * len(batch)
            if model:
                themes, has_keyword = model.assign([tweet.text for tweet in batch], self._embed(batch, vectors))
            for tweet, theme, keyed, labels in zip(batch, themes, has_keyword, self._labels(batch), strict=True):
                tally = tallies[own.get(tweet.key, theme)]
                tally.count += tweet.copies
                tally.with_keyword += tweet.copies * (keyed or tweet.key in own)
                tally.labels.update(dict.fromkeys(labels, tweet.copies))

        found = []
        for theme, tweet in enumerate(shown):
            tally, words = tallies[theme], model.clusters[theme].keywords.values() if model and model.clusters else []
            labels = {name: tally.labels[name] for name in self.classifier.task.names} if self.classifier else None
            found.append(Theme(title, tweet.id, tweet.text, tally.count, tweet.copies, [*filter(None, words)], labels))
        found.sort(key=lambda theme: (-theme.count, theme.text))
        total = sum(tally.count for tally in tallies.values())
        is_clear = sum(tally.with_keyword for tally in tallies.values()) >= MIN_CLEAR_SHARE * total
        return GroupDigest(title, total, tallies[NO_THEME].count, is_clear, found)

    def _embed(self, tweets: list[DistinctTweet], known: dict[str, Any]) -> Vectors:
        """Return the tweets' vectors, or None without an encoder. Those in `known` are not computed again."""
        if not self.embedder:
            return None
        texts = [without_addresses(tweet.text) for tweet in tweets if tweet.key not in known]
        fresh = iter(self.embedder.embed(texts) if texts else [])
        return np.array([known[tweet.key] if tweet.key in known else next(fresh) for tweet in tweets])

    def _labels(self, tweets: list[DistinctTweet]) -> list[Any]:
        if not self.classifier:
            return [[]] * len(tweets)
        predictions = self.classifier.predict(
            [tweet.text for tweet in tweets], [tweet.context or "" for tweet in tweets]
        )
        return list(map(self.classifier.task.names_in, predictions))
