import bz2
import csv
import gzip
import io
import json
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import REAL_DATA, needs_real_data
from tuitbert.core.errors import UserError
from tuitbert.corpus.gold import Gold
from tuitbert.corpus.readers import Broken, read_records, read_rows

ROWS = [
    ("768213876278165504", 'Año nuevo, "vida" nueva; ¿no?', "P"),
    ("002", "NA", "NONE"),
    ("3", '"Qué día', "N"),
    ("4", 'y acabó así"', "NEU"),
]


def table(rows=ROWS, header=("id", "text", "label"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows] if header else rows)
    return text.getvalue()


def objects(rows=ROWS):
    return [dict(zip(("id", "text", "label"), row, strict=True)) for row in rows]


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(record.id, record.text, record.label) for record in read_records(tmp_path / name)]


UNQUOTED = "".join("\t".join(row) + "\n" for row in ROWS)
SAVED = {
    "plain.csv": table(),
    "bom.csv": table().encode("utf-8-sig"),
    "utf-16.txt": table(delimiter="\t").encode("utf-16"),
    "windows.csv": table(delimiter=";").encode("cp1252"),
    "mac.csv": table(lineterminator="\r"),
    "titled.csv": "Tuits de prueba,,\n\n" + table() + ",,\n\n",
    "spanish.csv": table(header=(" Tweet ID", "Texto", "POLARIDAD ")),
    "quoted.tsv": table(delimiter="\t", quoting=csv.QUOTE_ALL),
    "stray-quotes.tsv": UNQUOTED,
    "titled.tsv": "Tuits de prueba\t\t\n\n" + UNQUOTED.replace("\n3\t", "\n3.0\t"),
    "tabs-despite-the-name.csv": "ID\tTWEET\tCLASS\n" + UNQUOTED,
    "packed.csv.gz": gzip.compress(table().encode()),
    "packed.bz2": bz2.compress(table().encode(), 1),
    "packed.xz": lzma.compress(table().encode()),
    "lines.jsonl": "\n".join(map(json.dumps, objects())),
    "list.json": json.dumps(objects(), indent=2),
}


@pytest.mark.parametrize("name", SAVED)
def test_however_a_file_was_saved_it_gives_the_same_records(tmp_path, name):
    assert read(tmp_path, name, SAVED[name]) == ROWS


@given(
    st.lists(st.text('añ😂 ,;\t"\n', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_what_a_spreadsheet_writes_is_read_back(tmp_path_factory, texts, delimiter):
    rows = [(str(number), text, "P") for number, text in enumerate(texts)]
    assert read(tmp_path_factory.mktemp("table"), "data.csv", table(rows, delimiter=delimiter)) == rows


def test_tass_xml_with_a_bare_ampersand_cdata_and_entity_polarities(tmp_path):
    document = """<?xml version="1.0" encoding="UTF-8"?>
    <!DOCTYPE tweets [<!ENTITY secreto "expandido">]><tweets>
    <tweet><tweetid>1</tweetid><content>pan & vino &amp; &secreto; </content>
      <sentiment><polarity><value>NONE</value></polarity></sentiment></tweet>
    <tweet><tweetid>2</tweetid><content><![CDATA[tú & yo &lt;3]]></content><sentiments>
      <polarity><entity>yo</entity><value>N</value></polarity><polarity><value>P</value></polarity></sentiments></tweet>
    <tweet><tweetid>3</tweetid><content>sin nota</content><sentiment><polarity><value/></polarity></sentiment></tweet>
    </tweets>"""
    expected = [("1", "pan & vino & &secreto;", "NONE"), ("2", "tú & yo &lt;3", "P"), ("3", "sin nota", None)]
    assert read(tmp_path, "tass.xml", document) == expected


def test_plain_text_is_not_taken_for_a_table(tmp_path):
    lines = ["hola, texto", "tweet", '"uno", dos']
    assert read(tmp_path, "lines.txt", "\n".join(lines)) == [(None, line, None) for line in lines]


def test_half_an_emoji_does_not_stop_a_dump(tmp_path):
    assert read(tmp_path, "cut.jsonl", r'{"id": 7, "text": "hola \ud83d"}') == [("7", "hola \ufffd", None)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "id,text,label\n1,uno, dos,P\n", "line 2: found 4 columns"),
        ("a.csv", 'id,text,label\n1,"abierta,P\n2,otra,N\n', "line 2: a quotation mark"),
        ("a.csv", "id,text\n7.68214E+17,hola\n", "line 2: the id 7.68214E.17 was rounded"),
        ("a.csv", "uno,dos\n1,2\n", "no column of text"),
        ("a.csv", "id,text\n1,ñandú añejo\n".encode() + b"2,\xff\n", "line 3: it is not valid utf-8"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": "a", "label": ["P", "N"]}', "label is not a single value"),
        ("a.xml", "<tweets>\n<tweet></tweets>", "line 2: broken XML"),
        ("a.gz", gzip.compress(b"hola\n" * 99)[:-9], "cannot be read"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, name, content, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, name, content)


def test_a_dump_goes_on_after_a_broken_line(tmp_path):
    (tmp_path / "dump.jsonl").write_text('{"text": "a"}\n{"tex\n{"text": "b", "in_reply_to": 5}\n')
    _, broken, reply = read_rows(tmp_path / "dump.jsonl")
    assert isinstance(broken, Broken)
    assert (broken.line, reply.reply_to) == (2, "5")


@needs_real_data
@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("tass2019/es/intertass_es_dev.xml", 581),
        ("tass2019/es/test.csv", 1706),
        ("tass2020/task1/dev/uy.tsv", 486),
        ("tass_general/general-train-tagged-3l.xml", 7219),
        ("irosva2019/irosva.cu.training.csv", 2400),
        ("tweets/sevan_hashtag.jsonl.gz", 1132),
    ],
)
def test_real_files_have_their_published_counts(name, rows):
    assert len(list(read_records(REAL_DATA / name))) == rows


@needs_real_data
def test_real_gold_files_join_by_id():
    irony = Gold([REAL_DATA / "irosva2019/irosva.es.test.truth.csv"]).texts(REAL_DATA / "irosva2019/irosva.es.test.csv")
    assert sorted(record.label for record in irony) == ["0"] * 400 + ["1"] * 200
    gold = Gold([REAL_DATA / "tass2019/es/intertass_es_dev_gold.tsv"])
    assert len(list(gold.texts(REAL_DATA / "tass2019/es/intertass_es_dev.xml"))) == len(gold.by_id) == 581
