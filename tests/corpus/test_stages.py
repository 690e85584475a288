"""The dataset and corpus stages, from files to folders that `datasets` opens."""

import json

import pytest
from datasets import is_progress_bar_enabled, load_from_disk

from support import context_in
from tuitbert.core.errors import UserError
from tuitbert.core.files import files_under
from tuitbert.corpus import dataset, tweets
from tuitbert.corpus.settings import CorpusSettings, DatasetSettings

TRAIN = "id,text,label\n" + "".join(f"t{number},texto {number},{'PN'[number % 4 == 0]}\n" for number in range(40))


def build_dataset(folder, **files):
    context, paths = context_in(folder), {}
    for key, content in ({"train": TRAIN} | files).items():
        (folder / f"{key}.csv").write_text(content)
        paths[key] = [str(folder / f"{key}.csv")]
    dataset.run(DatasetSettings(**paths), context)
    return context.output


def build_corpus(folder, *dumps, **settings):
    context = context_in(folder)
    for number, rows in enumerate(dumps):
        lines = (
            json.dumps(row if isinstance(row, dict) else dict(zip(("id", "text", "in_reply_to"), row, strict=False)))
            if row
            else "{roto"
            for row in rows
        )
        (folder / f"{number}.jsonl").write_text("\n".join(lines))
    metrics = tweets.run(CorpusSettings(files=sorted(map(str, folder.glob("*.jsonl"))), **settings), context)
    return {row["id"]: row for row in load_from_disk(context.output)}, metrics


def test_dev_is_held_out_by_label_and_gold_joins_by_id(tmp_path):
    output = build_dataset(tmp_path, test="id,text,label\na,uno,?\nb,dos,?\n", gold="id,label\nb,N\na,P\n")
    splits = load_from_disk(output)
    assert sorted(splits["dev"]["label"]) == ["N", "P", "P", "P"]
    assert sorted([*splits["train"]["id"], *splits["dev"]["id"]]) == sorted(f"t{number}" for number in range(40))
    assert list(splits["test"]["label"]) == ["P", "N"]


def test_the_same_input_gives_the_same_bytes_quietly_and_with_no_path(tmp_path, capsys):
    def build(name, text):
        build_dataset(tmp_path / name / "dataset", dev=f"text,label\n{text},P\n")
        build_corpus(tmp_path / name / "corpus", [("1", text)])
        files = files_under(tmp_path / name)
        return {path: file.read_bytes() for path, file in files.items() if "/output/" in path}

    first, again, other = build("ana", "hola"), build("eva", "hola"), build("luz", "adiós")
    assert first == again
    assert not any(tmp_path.name.encode() in content for content in first.values())
    # `datasets` caches by the fingerprint in this file, so it must follow the content.
    changed = {path for path in first if path.endswith("state.json") and first[path] != other[path]}
    assert changed == {"dataset/output/dev/state.json", "corpus/output/state.json"}
    assert "Saving" not in capsys.readouterr().err and is_progress_bar_enabled()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"dev": "text,label\nhola,NEU\n"}, "dev.csv, line 2: the label 'NEU' is not in train"),
        ({"dev": "text,label\nhola,p\n"}, "'p' is written 'P' elsewhere"),
        ({"dev": "text,label\nhola,\n"}, "has no label"),
        ({"dev": "text,label\n"}, "holds no records"),
        (
            {"test": "id,text\na,uno\nb,dos\n", "gold": "id,label\na,P\n"},
            "line 3: this test row has no label",
        ),
        ({"gold": "id,label\nzz,P\n"}, "none of its ids"),
        ({"gold": "id,label\nt1,N\n"}, "labelled 'P' here and 'N' in"),
        ({"train": TRAIN + "Total,,40\n"}, "line 42: no row labelled '40' has a text"),
        ({"train": "text,label\nhola,P\n"}, "at least two"),
        ({"train": TRAIN + "t1,texto 1,N\n"}, "line 42: id t1 is labelled 'N' here and 'P' in .*line 3. Multi-label"),
        ({"train": TRAIN + 'x,hola,"P, NEU"\n'}, "line 42: 'P, NEU' looks like several labels"),
        ({"train": TRAIN + "x,hola,P+N\n"}, "looks like several labels"),
        ({"train": TRAIN + "x,hola,['ira' 'miedo']\n"}, "looks like several labels"),
        ({"train": '{"text": "hola", "labels": ["P", "N"]}'}, "line 1: .*Multi-label"),
        ({"train": "text,label_1,label_2\nhola,P,N\n"}, "several label columns .label_1, label_2"),
        ({"train": "text,ira,miedo\nhola,1,1\n"}, "task: multi-label and list them under label_columns"),
    ],
)
def test_doubtful_labels_are_refused(tmp_path, files, cause):
    with pytest.raises(UserError, match=cause):
        build_dataset(tmp_path, **files)


def test_repeated_rows_and_labels_of_several_words_are_not_multi_label(tmp_path):
    labels = ["P", "P+", "muy P", "ciencia, salud", "N/A"]
    rows = "".join(f'{number},texto {number},"{label}"\n' for number, label in enumerate(labels))
    splits = load_from_disk(
        build_dataset(tmp_path, train="id,text,label\n" + rows * 2, dev="id,text,label\n9,texto 9,P+")
    )
    assert list(splits["train"]["label"]) == labels * 2


def test_duplicates_go_and_replies_find_their_parents_across_files(tmp_path):
    kept, metrics = build_corpus(
        tmp_path,
        [
            ("1", "¡Qué día!"),
            ("2", "@ana que DIA https://t.co/x"),
            ("3", "Otro"),
            ("4", "@ana"),
            ("5", "😂"),
            ("6", "😭"),
        ],
        [
            ("7", "@ana Sí", "2"),
            ("8", "@eva sí", "3"),
            ("9", "sí", "1"),
            ("10", "Y más", "7"),
            ("11", "Sola", "99"),
        ],
        [("12", "ida", "13"), ("13", "vuelta", "12")],
    )
    assert list(kept) == ["1", "3", "5", "6", "7", "8", "10", "11", "12", "13"]
    assert [kept[tweet]["parent"] for tweet in ("8", "10", "11")] == ["Otro", "@ana Sí", None]
    assert kept["1"]["thread"] == kept["7"]["thread"] == kept["10"]["thread"] != kept["8"]["thread"]
    assert (metrics["read"], metrics["empty"], metrics["duplicates"], metrics["pairs"]) == (13, 1, 2, 5)


def test_dev_and_test_tweets_stay_out_even_as_parents_but_not_by_row_number(tmp_path):
    dev = "id,text,label\n768213876278165504,Por id,P\n4,Por fila,P\n"
    labelled = build_dataset(tmp_path / "labelled", dev=dev, test="text\nPor el texto.\n")
    rows = [("768213876278165504", "editado"), ("2", "@ana por el TEXTO"), ("3", "respuesta", "2"), ("4", "texto 1")]
    kept, metrics = build_corpus(tmp_path / "corpus", rows, exclude=[str(labelled)])
    assert list(kept) == ["3", "4"]
    assert (kept["3"]["parent"], metrics["excluded"]) == (None, 2)


def test_broken_lines_are_counted_up_to_a_share(tmp_path, capsys):
    rows = [("1", "uno"), None, ("2", "dos")]
    assert build_corpus(tmp_path / "lenient", rows, max_broken=0.5)[1]["broken_lines"] == 1
    assert "0.jsonl, line 2" in capsys.readouterr().err
    with pytest.raises(UserError, match="1 of 3 lines"):
        build_corpus(tmp_path / "strict", rows)


def test_a_long_thread_has_one_name(tmp_path):
    kept, _ = build_corpus(tmp_path, [(str(number), f"parte {number}", str(number - 1)) for number in range(70)])
    assert len(kept) == 70
    assert len({tweet["thread"] for tweet in kept.values()}) == 1


def test_every_dropped_tweet_is_counted_under_its_reason(tmp_path):
    weather = "Ahora mismo en {} hay {} grados, con cielo despejado y viento flojo del norte #tiempo"
    rows = [
        {"id": "1", "text": weather.format("Lugo", 12), "lang": "es-ES"},
        {"id": "2", "text": weather.format("Lugo", 14)},
        {"id": "3", "text": weather.format("Soria", 9)},
        {"id": "4", "text": "Ahora mismo en Lugo hay una fiesta, con música y pulpo del norte"},
        {"id": "5", "text": "RT @ana: hola"},
        {"id": "6", "text": "otro", "retweeted_status": {"text": "otro"}},
        {"id": "7", "text": "bom dia", "lang": "pt"},
        {"id": "8", "text": "😂", "lang": "und", "label": ["no", "importa"], "retweet": 12},
        {"id": "9", "text": "Sí, quiero"},
        {"id": "10", "text": "No quiero"},
        {"limit": {"track": 5}},
    ]
    kept, metrics = build_corpus(tmp_path / "filtered", rows)
    assert list(kept) == ["1", "4", "8", "9", "10"]
    expected = {"read": 10, "retweets": 2, "other_languages": 1, "near_duplicates": 2, "tweets": 5, "notices": 1}
    assert {reason: count for reason, count in metrics.items() if count} == expected
    unfiltered = {"drop_retweets": False, "languages": [], "drop_near_duplicates": False}
    assert len(build_corpus(tmp_path / "whole", rows, **unfiltered)[0]) == 10


def test_the_detector_judges_only_tweets_without_a_language(tmp_path):
    english = "I have been waiting for this moment all week and it was worth it"
    rows = [("1", english), ("2", "Llevo toda la semana esperando este momento"), ("3", "ok lol")]
    kept, _ = build_corpus(tmp_path, [*rows, {"id": "4", "text": english[9:], "lang": "es"}], detect_language=True)
    assert list(kept) == ["2", "3", "4"]


def test_a_date_range_reads_the_stated_day_or_the_id(tmp_path):
    rows = [
        {"id": "1", "text": "a", "created_at": "Sun Nov 10 23:25:04 +0000 2019"},
        {"id": "2", "text": "b", "date": "2019-11-11T00:00:00Z"},
        {"id": "3", "text": "c", "created_at": 1573257600000},
        {"id": "1193197616206667776", "text": "d", "fecha": "09/11/2019"},
        {"id": "5", "text": "e", "fecha": "10/11/2019"},
        {"id": "1193197616206667777", "text": "f"},
        {"id": "119319761620666", "text": "g"},
        {"id": "1193197616206667778", "text": "h", "fecha": "ayer"},
    ]
    kept, metrics = build_corpus(tmp_path, rows, since="2019-11-09", until="2019-11-10", max_broken=0.2)
    assert [tweet["text"] for tweet in kept.values()] == [*"acdef"]
    assert (metrics["other_dates"], metrics["undated"], metrics["broken_lines"]) == (1, 1, 1)


def test_a_corpus_never_guesses_the_order_of_a_date_nor_its_column(tmp_path):
    rows = [{"id": "1", "text": "a", "fecha": "09/11/2019"}, {"id": "2", "text": "b", "fecha": "11/09/2019"}]
    with pytest.raises(UserError, match=r"line 1: nothing shows the order.*day_first"):
        build_corpus(tmp_path / "unsaid", rows, since="2019-11-01")
    assert list(build_corpus(tmp_path / "said", rows, since="2019-11-01", day_first=False)[0]) == ["2"]
    with pytest.raises(UserError, match="No file has the column fcha"):
        build_corpus(tmp_path / "mistyped", rows, since="2019-11-01", columns={"date": "fcha"})


def test_caps_and_samples_follow_the_seed_and_no_author_is_stored(tmp_path):
    rows = [{"id": n, "text": f"hola {n}", "user": {"screen_name": "secreta" if n else "otra"}} for n in range(40)]
    capped, metrics = build_corpus(tmp_path / "capped", rows, max_per_author=3)
    assert (len(capped), "0" in capped, metrics["over_author_cap"]) == (4, True, 36)
    assert not any(b"secreta" in path.read_bytes() for path in (tmp_path / "capped/output").iterdir())
    first, again, other = (
        set(build_corpus(tmp_path / name, tweets, sample=9, seed=seed)[0])
        for name, tweets, seed in [("first", rows, 1), ("again", rows[::-1], 1), ("other", rows, 2)]
    )
    assert (len(first), first == again, first == other) == (9, True, False)
    with pytest.raises(UserError, match="no tweet has an author"):
        build_corpus(tmp_path / "nameless", [("1", "hola")], max_per_author=3)


def test_a_parent_that_only_came_along_makes_a_pair_but_is_no_tweet(tmp_path):
    replies = [{"id": f"r{n}", "text": f"sí {n}", "referenced_tweets": [{"type": "replied_to", "id": n}]} for n in "12"]
    parents = [{"id": "1", "text": "¿Vienes?"}, {"id": "2", "text": "Coming?", "lang": "en"}]
    kept, metrics = build_corpus(tmp_path / "odd [folder]", [{"data": replies, "includes": {"tweets": parents}}])
    assert {name: tweet["parent"] for name, tweet in kept.items()} == {"r1": "¿Vienes?", "r2": None}
    assert (metrics["read"], metrics["duplicates"], metrics["pairs"]) == (2, 0, 1)
