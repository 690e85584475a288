"""No duplicate, near duplicate or author is on both sides of a split."""

import random
from collections import Counter
from itertools import combinations

import pytest

from support import context_in
from tuitbert import UserError
from tuitbert.corpus import dataset
from tuitbert.corpus.copies import duplicate_groups, has_duplicate_in
from tuitbert.corpus.settings import DatasetSettings
from tuitbert.finetune.splits import Splits

TWEET = "El banco me cobró dos veces la misma comisión este mes sin avisar"


def random_texts(count, seed=0):
    rng = random.Random(seed)
    return [" ".join("".join(rng.choices("aeioumnprstl", k=5)) for _ in range(8)) for _ in range(count)]


def build_splits(folder, **settings):
    for name in settings.keys() & {"train", "dev", "test"}:
        (folder / f"{name}.csv").write_text("".join(f"{','.join(row)}\n" for row in settings[name]))
        settings[name] = str(folder / f"{name}.csv")
    metrics = dataset.run(DatasetSettings(**settings), context_in(folder))
    return Splits(folder / "output"), metrics


@pytest.mark.parametrize(
    "copy",
    [
        f"RT @ana: {TWEET.upper()}!! https://t.co/x",
        f"{TWEET} 😡",
        f"{TWEET} 7",
        f"#uno #dos #tres #cuatro #cinco #seis #siete #ocho {TWEET} #nueve #diez #once #doce #trece #catorce",
        TWEET.replace("dos", "tres"),
        TWEET[:45] + "…",
        f"Mira lo que dice mi vecina ahora: {TWEET}",
    ],
)
def test_a_copy_is_found_however_it_was_changed(copy):
    assert has_duplicate_in([copy, "El banco abre este mes"], [TWEET, *random_texts(20)]).tolist() == [True, False]


def test_a_template_that_most_texts_follow_makes_no_copies():
    assert len(set(duplicate_groups([f"hoy Eva viaja otra vez a Cali {number}" for number in range(20)]))) == 20


def test_the_search_misses_no_pair_that_comparing_all_would_find():
    rng, words = random.Random(0), [f"w{number}" for number in range(400)]
    sets = [set(rng.sample(words, rng.randint(3, 40))) for _ in range(60)]
    for original in sets * 2:
        kept = rng.sample(sorted(original), max(1, round(len(original) * rng.uniform(0.5, 1))))
        sets.append({*kept, *rng.sample(words, rng.randint(0, 4))})
    assert max(Counter(word for each in sets for word in each).values()) <= len(sets) / 5

    def is_near(one, other):
        shared = len(one & other)
        return one == other or (shared >= 3 and shared >= (0.5 if shared >= 8 else 0.7) * len(one | other))

    texts = [" ".join(sorted(each)) for each in sets]
    expected = [any(is_near(each, other) for other in sets[:60]) for each in sets[60:]]
    assert has_duplicate_in(texts[60:], texts[:60]).tolist() == expected
    assert 20 < sum(expected) < 100
    groups = duplicate_groups(texts)
    assert all(groups[a] == groups[b] for a, b in combinations(range(len(sets)), 2) if is_near(sets[a], sets[b]))


def test_rows_of_dev_and_test_leave_train(tmp_path):
    rows = [(text, "ab"[number % 2]) for number, text in enumerate(random_texts(40))]
    head, again = ("text", "label"), [(f"{text} #hoy", label) for text, label in rows[10:20]]
    splits, metrics = build_splits(tmp_path, train=[head, *rows], dev=[head, *rows[:10]], test=[head, *again])
    assert splits["train"]["text"] == [text for text, _ in rows[20:]]
    assert metrics["train"]["all"]["copies_dropped"] == 20


def test_a_train_that_is_all_test_is_refused_unless_test_has_no_labels(tmp_path):
    rows = [("text", "label"), *((text, "ab"[number % 2]) for number, text in enumerate(random_texts(20)))]
    with pytest.raises(UserError, match="Every text of train is also in dev or test"):
        build_splits(tmp_path, train=rows, test=rows)
    (other := tmp_path / "other").mkdir()
    assert build_splits(other, train=rows, test=[row[:1] for row in rows])[1]["train"]["all"]["rows"] == 18


@pytest.mark.parametrize("authors", [3, 20, 150])
def test_the_held_out_part_shares_no_copy_and_no_author_with_train(tmp_path, authors):
    rng = random.Random(0)
    rows = [(text, rng.choice("ab"), f"u{number % authors}") for number, text in enumerate(random_texts(150))]
    again = [(f"{text} otra", label, "") for text, label, _ in rows]
    splits, _ = build_splits(tmp_path, train=[("text", "label", "author"), *rows, *again], dev_share=0.2)
    train, dev = splits["train"], splits["dev"]
    assert {text[:47] for text in train["text"]}.isdisjoint(text[:47] for text in dev["text"])
    assert set(train["author"]) & set(dev["author"]) == {None}
    assert 45 <= len(dev["text"]) <= 100
    assert set(train["label"]) == set(dev["label"]) == {"a", "b"}


def test_one_author_is_split_and_two_who_each_have_a_label_are_refused(tmp_path):
    rows = [(text, "ab"[number % 2]) for number, text in enumerate(random_texts(20))]
    head = ("text", "label", "author")
    assert build_splits(tmp_path, train=[head, *((*row, "eva") for row in rows)])[1]["dev"]["all"]["rows"] == 2
    (other := tmp_path / "other").mkdir()
    with pytest.raises(UserError, match=r"by different authors.*columns: \{author: \}"):
        build_splits(other, train=[head, *((*row, row[1]) for row in rows)])


def test_one_tweet_that_fills_much_of_a_file_is_still_one_group():
    variants = [f"{TWEET} {word[:5]}" for word in random_texts(50, seed=1)]
    assert len(set(duplicate_groups([*variants, *random_texts(50)]))) == 51
    assert has_duplicate_in(variants[:25], [*variants[25:], *random_texts(50)]).all()


def test_an_author_is_one_however_the_name_is_spelt(tmp_path):
    spellings = ("ana{}", "@ana{}", "Ana{}")
    rows = [(text, "ab"[at % 2], spellings[at % 3].format(at // 6)) for at, text in enumerate(random_texts(60))]
    splits, _ = build_splits(tmp_path, train=[("text", "label", "author"), *rows])
    assert [len(set(splits[name]["author"])) for name in ("train", "dev")] == [9, 1]
