import json

import pytest
from datasets import load_from_disk

from support import context_in
from tuitbert.core.errors import UserError
from tuitbert.core.files import seal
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
            json.dumps(dict(zip(("id", "text", "in_reply_to"), row, strict=False))) if row else "{roto" for row in rows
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
    ],
)
def test_doubtful_labels_are_refused(tmp_path, files, cause):
    with pytest.raises(UserError, match=cause):
        build_dataset(tmp_path, **files)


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


def test_dev_and_test_tweets_stay_out_even_as_parents(tmp_path):
    labelled = build_dataset(tmp_path / "labelled", dev="id,text,label\n1,Por id,P\n", test="text\nPor el texto.\n")
    rows = [("1", "editado"), ("2", "@ana por el TEXTO"), ("3", "respuesta", "2"), ("4", "texto 1")]
    kept, metrics = build_corpus(tmp_path / "corpus", rows, exclude=[str(labelled)])
    assert list(kept) == ["3", "4"]
    assert (kept["3"]["parent"], metrics["excluded"]) == (None, 2)


def test_broken_lines_are_counted_up_to_a_share(tmp_path, capsys):
    rows = [("1", "uno"), None, ("2", "dos")]
    assert build_corpus(tmp_path / "lenient", rows, max_broken=0.5)[1]["broken_lines"] == 1
    assert "0.jsonl, line 2" in capsys.readouterr().err
    with pytest.raises(UserError, match="1 of 3 lines"):
        build_corpus(tmp_path / "strict", rows)


def test_equal_input_gives_equal_bytes_wherever_it_is_built(tmp_path):
    for place in ("here", "there"):
        build_corpus(tmp_path / place, [("1", "uno"), ("2", "dos", "1")])
    assert seal(tmp_path / "here/output") == seal(tmp_path / "there/output")
