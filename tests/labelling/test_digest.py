import json
import random
from collections import Counter

import numpy as np
import pandas
import pytest
from typer.testing import CliRunner

import tuitbert
from support import json_lines
from tuitbert.labelling import digest as digests
from tuitbert.pipeline.cli import app

TOPICS = {
    "fuel": (60, "gasolina desabasto huachicol ductos pipas refinería"),
    "film": (30, "película oscar cuarón nominación actriz estreno"),
    "care": (15, "abuelos nietos guardería estancias niñera cuidados"),
}
VIRAL, STRAYS = "Se ha perdido un loro verde", ["Adoro los calcetines", "Qué lento bostezo", "😂"]


def tweets():
    chance, rows = random.Random(0), []
    for topic, (count, words) in TOPICS.items():
        texts = set()
        while len(texts) < count:
            texts.add("#Hoy la {} y el {} de {}".format(*chance.sample(words.split(), 3)))
        rows += [(topic, text) for text in sorted(texts)]
    rows += [("viral", VIRAL), *(("viral", f"RT @a{n}: {VIRAL.upper()} https://t.co/{n}") for n in range(19))]
    rows += [("stray", text) for text in STRAYS]
    return [
        {"id": f"t{row}", "text": text, "asunto": topic, "date": f"0{1 + row % 2}/03/2024"}
        for row, (topic, text) in enumerate(rows)
    ]


TWEETS = tweets()
TOPIC_OF = {row["id"]: row["asunto"] for row in TWEETS}


@pytest.fixture
def saved(tmp_path):
    def saved(rows):
        (path := tmp_path / "tweets.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return saved


def test_each_theme_has_its_tweet_its_count_and_its_words(saved):
    [group] = tuitbert.digest(saved(TWEETS), k=4).groups
    counts = [(TOPIC_OF[theme.id], theme.count) for theme in group.themes]
    assert counts == [("fuel", 60), ("film", 30), ("viral", 20), ("care", 15)]
    assert (group.tweets, group.no_theme, group.clear) == (len(TWEETS), len(STRAYS), True)
    fuel, _, viral, _ = group.themes
    assert len(fuel.words) == 5 and set(fuel.words) < set(TOPICS["fuel"][1].split())
    assert (viral.text, viral.copies) == (VIRAL, 20)


@pytest.mark.parametrize("sample_size", [2000, 60])
def test_the_order_of_the_rows_changes_nothing_and_a_sample_counts_them_all(saved, monkeypatch, sample_size):
    monkeypatch.setattr(digests, "SAMPLE_SIZE", sample_size)
    monkeypatch.setattr(digests, "BATCH_SIZE", 50)
    first = tuitbert.digest(saved(TWEETS))
    assert tuitbert.digest(saved(random.Random(1).sample(TWEETS, len(TWEETS)))) == first
    counted = Counter()
    for theme in first:
        counted[TOPIC_OF[theme.id]] += theme.count
    assert counted == {"fuel": 60, "film": 30, "viral": 20, "care": 15}


@pytest.mark.parametrize(
    ("by", "sizes"),
    [
        ("asunto", {"care": 15, "film": 30, "fuel": 60, "stray": 3, "viral": 20}),
        ("day", {"2024-03-01": 64, "2024-03-02": 64}),
        ("file", {"tweets.jsonl": 128}),
    ],
)
def test_each_group_gets_a_digest(saved, by, sizes):
    groups = tuitbert.digest(saved(TWEETS), k=2, by=by).groups
    assert {group.group: group.tweets for group in groups} == sizes
    assert all(1 <= len(group.themes) <= 2 for group in groups)
    assert all(sum(theme.count for theme in group.themes) + group.no_theme == group.tweets for group in groups)


def test_a_thread_has_the_replies_to_its_replies(saved):
    parents = {"a": None, "b": "a", "c": "b", "d": "gone", "e": "f", "f": "e"}
    rows = [{"id": id, "text": f"Texto {id * 4}", "reply_to": parent} for id, parent in parents.items()]
    found = {(theme.group, theme.id) for theme in tuitbert.digest(saved(rows), by="thread")}
    assert found == {("a", "b"), ("a", "c"), ("gone", "d"), ("(none)", "a"), ("(none)", "e"), ("(none)", "f")}


def test_unrelated_tweets_have_no_clear_theme(saved):
    digest = tuitbert.digest(saved([{"text": text} for text in STRAYS]), k=2)
    assert [theme.count for theme in digest] == [1]
    assert "3 tweets, of which 2 fit no theme. There are no clear themes" in str(digest)


def test_an_encoder_joins_tweets_that_share_no_word(saved, monkeypatch):
    class ByInitial:
        def embed(self, texts):
            return np.eye(2, dtype=np.float32)[[int(text[0] == "b") for text in texts]]

    monkeypatch.setattr("tuitbert.pipeline.api.handle.ModelHandle.embedder", ByInitial())
    file = saved([{"text": f"{'ab'[row < 8]}{row}x"} for row in range(20)])
    assert [theme.count for theme in tuitbert.digest(file, k=2)] == [1]
    assert [(theme.text[0], theme.count) for theme in tuitbert.digest(file, k=2, encoder="lead")] == [
        ("a", 12),
        ("b", 8),
    ]


def test_the_command_adds_a_classifiers_labels(built, saved, tmp_path):
    store, file = built.store.root, saved(TWEETS[:-3])
    options = ["--classifier", "classifier", "--store", store, "-o", tmp_path / "themes.csv"]
    result = CliRunner().invoke(app, ["digest", str(file), "-k", "4", "--json", *map(str, options)])
    lines = [line for line in json_lines(result.stdout) if line["text"] != VIRAL]
    predictions = tuitbert.predict("classifier", file, store=store)
    assert len(lines) == 3
    for line in lines:
        own = Counter(each.label for each in predictions if TOPIC_OF[each.id] == TOPIC_OF[line["id"]])
        assert line["group"] is None and +Counter(line["labels"]) == own
    assert pandas.read_csv(tmp_path / "themes.csv")["label:P"][0] == lines[0]["labels"]["P"]
    [group] = tuitbert.digest(file, encoder="encoder", classifier="classifier", store=store).groups
    assert sum(sum(theme.labels.values()) for theme in group.themes) + group.no_theme == len(predictions)


def test_a_frame_gives_a_frame_whose_ids_count_every_row():
    texts = [None, *(row["text"] for row in TWEETS)]
    table = tuitbert.digest(pandas.DataFrame({"frase mía": texts}), k=4, columns={"text": "frase mía"})
    assert list(table["count"]) == [60, 30, 20, 15]
    assert [texts[int(id) - 1] for id in table["id"]] == list(table["text"])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"by": "nada"}, "no such column"), ({"by": "thread"}, "no tweet is a reply"), ({"k": 0}, "k")],
)
def test_mistakes_are_named(saved, options, message):
    with pytest.raises(tuitbert.UserError, match=message):
        tuitbert.digest(saved(TWEETS), **options)
