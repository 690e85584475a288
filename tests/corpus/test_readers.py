import bz2
import csv
import gc
import gzip
import io
import json
import lzma
import weakref
import zipfile
from unittest.mock import patch

import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from support import REAL_DATA, needs_real_data
from tuitbert.core.errors import UserError
from tuitbert.corpus.gold import GoldReader
from tuitbert.corpus.readers import BrokenLine, FileLayout, limits, read_records, read_rows
from tuitbert.corpus.readers.source import Source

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


def workbook(*sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"strings_to_formulas": False}) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return file.getvalue()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def zstd(text):
    return pa.compress(text.encode(), "zstd", asbytes=True)


def nested(layers):
    return gzip.compress(nested(layers - 1)) if layers else b"hola"


def read(tmp_path, name, content, **layout):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(record.id, record.text, record.label) for record in read_records(tmp_path / name, FileLayout(**layout))]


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
    "objects.json": "\r\n".join(json.dumps(each, indent=1) for each in objects()),
    "wrapped.json": json.dumps({"tweets": objects()}),
    "headerless.csv": table(header=None),
    "joined.csv": table(ROWS[:2]) + table(ROWS[2:]),
    "two-frames.zst": zstd(table(ROWS[:2])) + zstd(table(ROWS[2:], header=None)),
    "packed.zip": zipped({"README.txt": "léeme", "../a.csv.gz": gzip.compress(table().encode()), "__MACOSX/a": "\0"}),
    "sheet.xlsx": workbook([["Notas"]], [["Tuits de prueba"], [], ["ID", "Texto", "Clase"], *ROWS, []]),
    "sheet-by-another-name.csv": gzip.compress(workbook(ROWS)),
}


@pytest.mark.parametrize("name", SAVED)
def test_however_a_file_was_saved_it_gives_the_same_records(tmp_path, name):
    assert read(tmp_path, name, SAVED[name]) == ROWS


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """One folder for all the examples of a property test, since pytest is slow to number thousands."""
    return tmp_path_factory.mktemp("examples")


TEXTS = st.lists(st.text('añ😂 ,;\t"\n\\[]{}<&=', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5)


@given(TEXTS, st.sampled_from([None, 1]), st.sampled_from(["utf-8", "utf-16"]), st.integers(1, 40))
def test_a_json_list_is_read_back_wherever_its_chunks_end(scratch, texts, indent, encoding, size):
    rows, whole = [(str(number), text, "P") for number, text in enumerate(texts)], Source.chunks

    def small_chunks(source):
        text = "".join(whole(source))
        return (text[start : start + size] for start in range(0, len(text), size))

    with patch.object(Source, "chunks", small_chunks):
        content = json.dumps(objects(rows), indent=indent, ensure_ascii=False).encode(encoding)
        assert read(scratch, "data", content) == rows


@given(st.sampled_from(sorted(SAVED)), st.floats(0, 1), st.binary(max_size=4), st.integers(0, 50))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(scratch, name, place, noise, lost):
    content = SAVED[name] if isinstance(SAVED[name], bytes) else SAVED[name].encode()
    at = int(place * len(content))
    try:
        assert len(read(scratch, name, content[:at] + noise + content[at + lost :])) <= content.count(b"\n") + 9
    except UserError as error:
        assert name in str(error)


@given(
    st.lists(st.text('añ😂 ,;\t"\n', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_what_a_spreadsheet_writes_is_read_back(scratch, texts, delimiter):
    rows = [(str(number), text, "P") for number, text in enumerate(texts)]
    # With a delimiter in its first and last lines, a text could also be two rows with stray quotes.
    lines = [text.split("\n") for text in texts if "\n" in text]
    quotes = any(each[0].count(delimiter) == each[-1].count(delimiter) == 1 for each in lines) or None
    assert read(scratch, "data.csv", table(rows, delimiter=delimiter), quotes=quotes) == rows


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


def test_tass_xml_with_aspects_and_cdata_over_several_lines(tmp_path):
    document = """<tweets>
    <tweet id="1">Gran <sentiment aspect="Equipo" polarity="P">Betis</sentiment> hoy</tweet>
    <tweet id="2"><sentiment polarity="P">Sí</sentiment> y <sentiment polarity="N">no</sentiment></tweet>
    <tweet><tweetid>3</tweetid><content><![CDATA[a &\nb & c]]> & d</content></tweet></tweets>"""
    expected = [("1", "Gran Betis hoy", "P"), ("2", "Sí y no", "N|P"), ("3", "a &\nb & c & d", None)]
    assert read(tmp_path, "tass.xml", document) == expected


def test_the_user_can_name_number_or_leave_out_columns_and_choose_a_sheet(tmp_path):
    named = {"id": ["núm"], "text": ["otra", "Opinión"], "label": ["text"]}
    assert read(tmp_path, "a.txt", table(header=("num", "opinion", "text")), named=named) == ROWS
    numbered = {"text": ["2"], "label": ["1"], "id": ["3"]}
    assert read(tmp_path, "b.csv", table([row[::-1] for row in ROWS], header=None), named=numbered) == ROWS
    assert read(tmp_path, "c.csv", "id,text\n7.68214E+17,hola\n", named={"id": []}) == [(None, "hola", None)]
    assert read(tmp_path, "d.xlsx", workbook([["text"], ["no"]], ROWS), sheet="Sheet2") == ROWS


def test_a_workbook_with_two_tables_needs_one_named(tmp_path):
    header = ("id", "text", "label")
    for sheets in ([[header, *ROWS]] * 2, [ROWS] * 2):
        with pytest.raises(UserError, match=r"Sheet1, Sheet2\. Choose one with --sheet"):
            read(tmp_path, "a.xlsx", workbook(*sheets))
    others = [[("id", "label"), ("1", "P")], [("1", "quiere decir positivo")]]
    assert read(tmp_path, "b.xlsx", workbook([header], [header, *ROWS], *others)) == ROWS


def test_a_quoted_tsv_may_hold_what_looks_like_its_rows(tmp_path):
    rows = [("1", 'a\tP\n2\t"b"', "N"), ("3", "dos\nlíneas", "P")]
    assert read(tmp_path, "a.tsv", table(rows, delimiter="\t")) == rows
    with pytest.raises(UserError, match="if they are one text, say --quotes"):
        read(tmp_path, "b.tsv", table(rows[:1], delimiter="\t"))


def test_ids_that_lost_their_last_digits_are_refused(tmp_path):
    rounded = [(f"76821387627816{digit}000", "hola", "P") for digit in range(4)]
    with pytest.raises(UserError, match=r"line 2: the id 768213876278160000 was rounded.*--column id="):
        read(tmp_path, "a.csv", table(rounded))
    assert len(read(tmp_path, "a.csv", table(rounded), named={"id": []})) == 4
    by_chance = rounded + [(f"76821387627816500{digit}", "hola", "P") for digit in range(1, 9)]
    assert read(tmp_path, "b.csv", table(by_chance)) == by_chance


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text\n"hola, tú"\nadiós\n', ["hola, tú", "adiós"]),
        ('text\nhola, tú\n"y\nadiós"\n', ["hola, tú", "y\nadiós"]),
        ('text\nhola, tú; sí\n"y" adiós\n', ["hola, tú; sí", '"y" adiós']),
    ],
)
def test_a_single_column_is_quoted_only_if_it_parses_so(tmp_path, content, texts):
    assert [text for _, text, _ in read(tmp_path, "a.csv", content)] == texts


def test_parallel_labels_go_with_the_texts_named_like_them(tmp_path):
    files = {
        "train_text": "a\nb",
        "train_labels": "0\n1",
        "val_text": "c\nd",
        "val_labels": "1\n1",
        "test_text": "e\nf",
    }
    for name, content in (files | {"short": "P"}).items():
        (tmp_path / f"{name}.txt").write_text(content)
    gold = GoldReader(tmp_path.glob("*_labels.txt"))
    labels = [
        record.label for split in ("train", "val", "test") for record in gold.texts(tmp_path / f"{split}_text.txt")
    ]
    assert labels == ["0", "1", "1", "1", None, None]
    assert [each.label for each in GoldReader([tmp_path / "val_labels.txt"]).texts(tmp_path / "test_text.txt")] == [
        None
    ] * 2
    with pytest.raises(UserError, match="has 1 labels for the 2 texts"):
        list(GoldReader([tmp_path / "short.txt"]).texts(tmp_path / "test_text.txt"))


def test_plain_text_is_not_taken_for_a_table(tmp_path):
    lines = ["hola, texto", "tweet", '"uno", dos']
    assert read(tmp_path, "lines.txt", "\n".join(lines)) == [(None, line, None) for line in lines]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["sí señor", "el año", "¿Qué?", "“hola” – dijo…", "son 5 €", "a\x1b[0m las dos"])
def test_a_short_file_is_read_in_its_own_encoding(tmp_path, text, encoding):
    assert read(tmp_path, "a.csv", f"text\n{text}\n".encode(encoding)) == [(None, text, None)]


def test_a_file_that_is_ascii_for_longer_than_the_sample_is_utf8(tmp_path):
    content = f"{'a' * 9999}\n" * 500 + "Ávila 😂"
    assert read(tmp_path, "a.txt", content)[-1] == (None, "Ávila 😂", None)


def test_a_line_in_another_encoding_spoils_no_other(tmp_path):
    content = "texto,categoría\nQué día,fútbol\n".encode() + "mañana,más\n".encode("cp1252")
    assert read(tmp_path, "a.csv", content) == [(None, "Qué día", "fútbol"), (None, "mañana", "más")]


def test_half_an_emoji_does_not_stop_a_dump(tmp_path):
    assert read(tmp_path, "cut.jsonl", r'{"id": 7, "text": "hola \ud83d"}') == [("7", "hola \ufffd", None)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "id,text,label\n1,uno, dos,P\n", "line 2: found 4 columns"),
        ("a.csv", 'id,text,label\n1,"abierta,P\n2,otra,N\n', "line 2: a quotation mark"),
        ("a.csv", "id,text\n7.68214E+17,hola\n", "line 2: the id 7.68214E.17 was rounded"),
        ("a.csv", "id,text\n768213876278165504.0,hola\n", "was rounded"),
        ("a.csv", "text,sentimiento,categoría\nhola,P,ocio\n", "could be in any of sentimiento, categoría"),
        ("a.csv", "uno,dos\n1,2\n", "no column of text"),
        ("a.csv", "id,text\n1,Ávila ñandú\n".encode() + b"2,\xff\n", "line 3: it is not valid utf-8"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": "a", "label": ["P", "N"]}', "label is not a single value"),
        ("a.xml", "<tweets>\n<tweet></tweets>", "line 2: broken XML"),
        ("a.gz", gzip.compress(b"hola\n" * 99)[:-9], "cannot be read"),
        ("a.zst", zstd(table())[:-9], "cannot be read"),
        ("a.xlsx", SAVED["sheet.xlsx"][:-99], "not a whole Excel workbook"),
        ("a.xlsx", workbook([["id", "text"], [768213876278165504, "hola"]]), "line 2: the id .* was rounded"),
        ("a.xlsx", workbook([["uno", "dos"]]), "no column of text was found; it starts with: uno, dos"),
        ("a.csv", "núm,opinión,nota\n1,uno,P\n2,dos,N\n", "no column of text"),
        ("a.json", '// exportado\n[{"text": "a"}]', "line 1: not valid JSON"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "Save it as xlsx"),
        ("a.png", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is not text"),
        ("a.txt", "me gusta\tP\nno me gusta\tN\n", "no column of text"),
        ("a.json", '[\n{"text": "a"},\n{"text" "b"}]', "line 3: not valid JSON"),
        ("a.json", '[\n{"text": "a"},\n', "ends inside a list"),
        ("a.js", 'window.YTD.direct_messages.part0 = [{"text": "a"}]', "not tweets"),
        ("deep.json", "[" * 100_000, "nested deeper"),
        ("deep.jsonl", '{"a":' * 5000 + "1" + "}" * 5000, "nested deeper"),
        ("deep.xml", "<tweets>" + "<a>" * 1000, "nested deeper"),
        ("deep.gz", nested(5), "limit of 4 layers"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_bad_file_names_its_cause(tmp_path, name, content, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, name, content)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "a" * 3_000_000, "line 1: a record is longer"),
        ("a.jsonl", '{"text": "a"}\n{"text": "' + "a" * 3_000_000, "line 2: a record is longer"),
        ("a.json", '[{"text": "' + "a" * 3_000_000, "line 1: a record is longer"),
        ("a.xml", "<tweets><tweet>" + ("a" * 99 + "\n") * 200, "a record is longer"),
        ("a.gz", gzip.compress(b"a\n" * 500_000), "250 times its size"),
        ("a.xlsx", zipped({"xl/workbook.xml": " " * 1_000_000}), "250 times its size"),
    ],
    ids=range(6),
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, name, content, cause):
    monkeypatch.setattr(limits, "RECORD_SIZE", 10_000)
    monkeypatch.setattr(limits, "RATIO_EXEMPT_BYTES", 10_000)
    with pytest.raises(UserError, match=cause):
        read(tmp_path, name, content)


@pytest.mark.parametrize("name", ["plain.csv", "lines.jsonl", "list.json", "packed.zip"])
def test_a_finished_file_leaves_memory_without_waiting_for_the_garbage_collector(tmp_path, monkeypatch, name):
    sources, make = [], Source.__init__
    monkeypatch.setattr(
        Source, "__init__", lambda self, *a, **k: sources.append(weakref.ref(self)) or make(self, *a, **k)
    )
    gc.disable()
    try:
        assert read(tmp_path, name, SAVED[name]) == ROWS
        assert sources and not any(source() for source in sources)
    finally:
        gc.enable()


def test_a_line_that_needs_a_closer_look_is_found_among_many_plain_ones(tmp_path):
    odd = {700: '{"id": 700, "text": "QuÃ©"}', 1400: '{"id": 7.1e+17, "text": "a"}', 2100: "", 2800: '{"id": 1, "text'}
    lines = [odd.get(line, json.dumps({"id": line, "text": f" tuit {line}"})) for line in range(1, 3500)]
    (tmp_path / "a").write_text("\ufeff" + "\r\n".join(lines))
    rows = {row.line: isinstance(row, BrokenLine) or (row.id, row.text) for row in read_rows(tmp_path / "a")}
    plain = {line: (str(line), f"tuit {line}") for line in range(1, 3500) if line not in odd}
    assert rows == plain | {700: ("700", "Qué"), 1400: True, 2800: True}


def test_an_open_quote_in_a_dump_costs_one_line(tmp_path):
    (tmp_path / "dump.csv").write_text('id,text\n1,"abierta\n2,dos\n3,"tres,\nlíneas"\n4,"otra\n5,cinco\n')
    rows = [(row.line, getattr(row, "id", "broken")) for row in read_rows(tmp_path / "dump.csv")]
    assert rows == [(2, "broken"), (3, "2"), (4, "3"), (6, "broken"), (7, "5")]


def test_a_dump_goes_on_after_a_broken_line(tmp_path):
    (tmp_path / "dump.jsonl").write_text('{"text": "a"}\n{"tex\n{"text": "b", "in_reply_to": 5}\n')
    _, broken, reply = read_rows(tmp_path / "dump.jsonl")
    assert isinstance(broken, BrokenLine)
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
        ("tweet_formats/api_v1_original_format_examples.jsonl", 25),
        ("tweet_formats/api_v2_twarc2_flat.jsonl", 30),
        ("tweet_formats/api_v2_twarc2_page.jsonl", 100),
        ("tweet_formats/snscrape.jsonl", 30),
        ("tweet_formats/twilbert_pairs_sample.tsv", 400),
    ],
)
def test_real_files_have_their_published_counts(name, rows):
    assert len(list(read_records(REAL_DATA / name))) == rows


@needs_real_data
def test_real_gold_files_join_by_id():
    irony = GoldReader([REAL_DATA / "irosva2019/irosva.es.test.truth.csv"]).texts(
        REAL_DATA / "irosva2019/irosva.es.test.csv"
    )
    assert sorted(record.label for record in irony) == ["0"] * 400 + ["1"] * 200
    gold = GoldReader([REAL_DATA / "tass2019/es/intertass_es_dev_gold.tsv"])
    assert len(list(gold.texts(REAL_DATA / "tass2019/es/intertass_es_dev.xml"))) == len(gold.by_id) == 581
