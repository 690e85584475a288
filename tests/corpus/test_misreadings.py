"""Files that can be read in a wrong way without any error, and what labelling tools and X export."""

import csv
import gzip
import io
import json
import zipfile
from contextlib import nullcontext

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitbert.core.errors import UserError
from tuitbert.corpus.labels import single_label
from tuitbert.corpus.readers import FileLayout, Record, limits, read_records, read_rows
from tuitbert.pipeline.api.predicting import peek


@pytest.fixture
def read(tmp_path):
    def records(name, content, fields=("id", "text", "label"), **layout):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        rows = [
            tuple(getattr(each, field) for field in fields)
            for each in read_records(tmp_path / name, FileLayout(**layout))
        ]
        return [row[0] for row in rows] if len(fields) == 1 else rows

    return records


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def of_texts(texts):
    return table([("id", "text"), *enumerate(texts, 1)])


STRAY = [("1", "llueve", "N"), ("2", '"Ya voy, dijo', "N"), ("3", 'tan ""fácil"" era', "P"), ("4", 'mide 9"', "NEU")]


def unquoted(rows, delimiter):
    return "".join(delimiter.join(row) + "\n" for row in rows)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 1, 0), (1, 2), (2, 1), (0, 1)])
@pytest.mark.parametrize("rows_before", [0, 300])
def test_stray_quotes_never_merge_the_rows_of_a_tsv(read, order, rows_before):
    rows = [(f"9{number}", "relleno", "P") for number in range(rows_before)] + STRAY + [("5", 'el "fin"', "P")]
    header, *rows = (tuple(row[at] for at in order) for row in [("id", "text", "label"), *rows])
    assert read("a.tsv", unquoted([header, *rows], "\t"), header) == rows
    # Without the last row, a spreadsheet could have written the file.
    with pytest.raises(UserError, match=f"lines {rows_before + 3} to {rows_before + 5}.*--no-quotes"):
        read("b.tsv", unquoted([header, *rows[:-1]], "\t"), header)


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.tsv", "\t")])
def test_an_option_settles_whether_lines_between_quotes_are_rows(read, name, delimiter):
    rows = [(number, text.replace(",", ""), label) for number, text, label in STRAY]
    content = unquoted([("id", "text", "label"), *rows], delimiter)
    with pytest.raises(UserError, match=f"{name}: lines 3 to 5.*--no-quotes.*--quotes"):
        read(name, content)
    assert len(read(name, content, quotes=True)) == 2
    assert read(name, content, quotes=False) == rows


def test_in_a_file_that_needs_its_quotes_a_few_lines_that_end_in_commas_are_one_text(read):
    texts = ["sí, claro", "Hola,\nqué tal,\nadiós"]
    content = table([("text", "label"), *((text, "P") for text in texts)])
    assert read("a.csv", content, ["text"]) == texts
    for label, last in [("P", 8), ("", 15)]:
        with pytest.raises(UserError, match=f"lines 6 to {last}"):
            read("b.csv", content + f'"abre,{label}\n' + f"un tuit,{label}\n" * (last - 7) + f'cierra",{label}\n')


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (2, 1, 0), (1, 2), (2, 1), (0, 1), (1, 0)])
@pytest.mark.parametrize("first_id", [1, 10**17])
def test_two_rows_between_stray_quotes_are_known_by_an_id_or_a_label(read, delimiter, order, first_id):
    texts = ['dijo "no"', "Hola,\nqué tal;\nadiós", "Balance\n2020, un mal año", '"abre', 'cierra"']
    rows = [
        ("id", "text", "label"),
        *((str(number), text, "PN"[number % 2]) for number, text in enumerate(texts, first_id)),
    ]
    header, *rows = (tuple(row[at] for at in order) for row in rows)
    quoted = table([header, *rows[:-2]], delimiter=delimiter)
    assert read("a.csv", quoted, header) == rows[:-2]
    with pytest.raises(UserError, match=r"lines 8 to 9.*--no-quotes.*--quotes"):
        read("b.csv", quoted + unquoted(rows[-2:], delimiter))


@pytest.mark.parametrize("rows", ['1,hola,P\n2,"Ya voy, dijo,N\n3,mide 9",P', '1, hola, P\n2, "abre, N\n3, mide 9", P'])
def test_a_comma_in_the_text_or_a_space_after_each_does_not_hide_such_rows(read, rows):
    with pytest.raises(UserError, match="lines 3 to 4"):
        read("a.csv", f"id,text,label\n{rows}\n")


def test_a_long_tweet_in_a_single_quoted_column_is_one_text(read):
    texts = ['dijo "no"', "\n".join(["otra línea"] * 12)]
    assert read("a.tsv", table([["text"], *zip(texts)], delimiter="\t"), ["text"]) == texts


def test_a_row_with_every_cell_in_quotes_is_one_row(read):
    text = "\n".join(f"cadena{number} 1{number},5" for number in range(12))
    assert read("a.csv", table([("id", "text", "label"), ("", text, "P")], quoting=csv.QUOTE_ALL), ["text"]) == [text]


def test_odd_rows_are_found_among_many_plain_ones(read):
    rows = [(str(number), f" tuit\r\n{number}", "P") for number in range(300)]
    content = table([("id", " text", "label"), *rows[:100], ("id", " text", "label"), *rows[100:200], ("", " ", "")])
    assert read("a.csv", content + table(rows[200:])) == [(id, f"tuit\n{id}", "P") for id, _, _ in rows]


def test_a_tsv_keeps_the_quotes_that_no_program_would_have_added(read):
    assert read("a.tsv", 'id\ttext\n1\t"una cita"\n2\totro\n', ["text"]) == ['"una cita"', "otro"]
    assert read("b.tsv", 'id\ttext\n1\t"una cita"\n2\t"otro"\n', ["text"]) == ["una cita", "otro"]


@pytest.mark.parametrize(("header", "rest"), [("text,zona", ",sur"), ("text;label", ";"), ("text", "")])
def test_rows_between_stray_quotes_are_noticed_without_ids_or_labels(read, header, rest):
    texts = ["antes", '"abre', *["un tuit"] * 30, 'cierra"', "después"]
    content = f"{header}\n" + "".join(f"{text}{rest}\n" for text in texts)
    with pytest.raises(UserError, match="lines 3 to 34"):
        read("a.csv", content)
    assert read("a.csv", content, ["text"], quotes=False) == texts


def test_a_tweet_of_several_lines_is_not_taken_for_rows(read):
    texts = ["Hola,\nqué tal,\nadiós", "uno, dos\ntres, cuatro\ncinco, seis\nfin", "Balance\n2020, un mal año"]
    assert read("a.csv", table([("text", "label"), *((text, "") for text in texts)]), ["text"]) == texts
    assert read("b.csv", table([("id", "text"), *enumerate(texts, 10**17)]), ["text"]) == texts


def test_a_stray_quote_hides_no_short_row_and_spoils_no_quoted_one(read):
    for quotes, cause in [(None, "lines 2 to 4"), (False, "line 3: found 2 columns")]:
        with pytest.raises(UserError, match=cause):
            read("a.tsv", 'id\ttext\tlabel\n1\t"uno\tP\n2\tdos\n3\ttres"\tN\n', quotes=quotes)
    content = 'id\ttext\n1\t"un ""no"" seco"\n2\t"abierta\n3\t"otro ""sí"" más"\n'
    assert read("b.tsv", content, ["text"]) == ['un "no" seco', '"abierta', 'otro "sí" más']


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\r\n"])
def test_a_lone_carriage_return_is_a_break_inside_a_text(read, ending):
    texts = ["uno\rdos", "tres", 'cuatro "y"\rcinco']
    expected = [text.replace("\r", "\n") for text in texts]
    assert read("a.txt", ending.join([*texts, ""]), ["text"]) == expected
    assert read("a.csv", ending.join(["text,id", *(f"{text},1" for text in texts)]), ["text"]) == expected
    assert (
        read("b.csv", table([["text"], *zip(texts)], lineterminator=ending, quoting=csv.QUOTE_ALL), ["text"])
        == expected
    )


@pytest.mark.parametrize("other", ["48211", "@ana", "2020-03-14 09:30:00", "usuario{}x"])
def test_without_a_header_users_and_dates_are_not_labels(read, capsys, other):
    rows = [(str(10**17 + number), other.format(number), f"tuit {number}") for number in range(20)]
    assert read("a.tsv", table(rows, delimiter="\t")) == [(row[0], row[2], None) for row in rows]
    assert "column 2 looks like ids" in capsys.readouterr().err
    assert set(read("b.tsv", table([(*row, "P") for row in rows], delimiter="\t"), ["label"])) == {"P"}


@pytest.mark.parametrize(
    ("header", "id_in", "parent_in"),
    [
        ("post_id,comment_id,comment,parent_id", "comment_id", "parent_id"),
        ("ID Mensaje,texto,Parent Tweet ID", "ID Mensaje", "Parent Tweet ID"),
        ("user_id,postId,text", "postId", None),
        ("post_id,comment", None, None),
        ("video_id,text", None, None),
    ],
)
def test_an_id_is_found_under_its_own_noun_or_else_missed_aloud(read, capsys, header, id_in, parent_in):
    row = header.replace(",", " ,")  # each cell holds its column's name
    assert read("a.csv", f"{header}\n{row}\n", ["id", "reply_to"]) == [(id_in, parent_in)]
    assert ("rows are numbered" in capsys.readouterr().err) == (id_in is None)


TEXTS = ["¡Qué año! 😂", 'dijo "ya"\ny d\'Ors no', "sin nada"]


def as_r(text, emoji):
    return "".join(emoji(each) if ord(each) > 255 else each for each in text)


def surrogate_bytes(character):
    units = character.encode("utf-16-be")
    halves = (chr(int.from_bytes(units[at : at + 2])) for at in (0, 2))
    return "".join(halves).encode("utf-8", "surrogatepass")


EXPORTS = {
    "Python": lambda text: str(text.encode()),
    "JSON strings": json.dumps,
    "escapes": lambda text: text.encode("unicode_escape").decode().replace("\\x", "\\u00") if "ñ" in text else text,
    "R's": lambda text: as_r(text, lambda each: f"<U+{ord(each):08X}>"),
    "R's escapes": lambda text: as_r(
        text, lambda each: "".join("<ed>" if byte == 0xED else f"<U+{byte:04X}>" for byte in surrogate_bytes(each))
    ),
    "R's escapes such": lambda text: as_r(text, lambda each: "".join(f"<{byte:02x}>" for byte in each.encode())),
    "doubly": lambda text: text.encode().decode("cp1252"),
    "doubly encoded": lambda text: text.encode().decode("latin-1").encode().decode("latin-1"),
    "doubly encoded letters": lambda text: text.encode().decode("mac_roman"),
    "line breaks": lambda text: text.replace("\n", "\\n"),
}


@pytest.mark.parametrize("damage", EXPORTS)
def test_what_an_export_did_is_undone_and_said_once(read, capsys, damage):
    exported = list(map(EXPORTS[damage], TEXTS * 2))
    assert read("a.csv", of_texts(exported), ["text"]) == TEXTS * 2
    assert capsys.readouterr().err.count(f"repaired in its texts: {damage}") == 1
    assert read("b.csv", of_texts(exported), ["text"], repair=False) == exported


TYPED = [
    *(r"está en C:\nuevo\notas", r"mira \\nas\nube", r'pon "\n" al final', r"usa \n para saltar", r"o \u00f1 y ya"),
    *("b'day de Ana", '"entre comillas"', "<3 <de> <U+ya>", "SÃO PAULO, Âme", "'@ana' dijo", r"¯\_(ツ)_/¯"),
]


def test_what_a_person_typed_stays(read, capsys):
    assert read("a.csv", of_texts(TYPED), ["text"]) == TYPED
    assert read("a.jsonl", json.dumps({"text": r"uno\ndos\ntres"}), ["text"]) == [r"uno\ndos\ntres"]
    assert not capsys.readouterr().err
    assert read("b.csv", of_texts([r"a\nb\nc", TYPED[0]]), ["text"]) == ["a\nb\nc", TYPED[0]]


def test_the_apostrophe_that_guards_a_copy_is_taken_off(read):
    copy = "text,label,predicted_label,p_-,p_P\n'@ana hola,'-,P,0.1,0.9\n'sí',P,P,0.1,0.9\n"
    assert read("a.csv", copy, ["text", "label"]) == [("@ana hola", "-"), ("'sí'", "P")]


@pytest.mark.parametrize("encoding", ["mac_roman", "cp850"])
def test_an_old_encoding_is_refused_until_it_is_named(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes("text\nLa reunión es mañana\n".encode(encoding))
    with pytest.raises(UserError, match=encoding):
        next(peek(tmp_path / "a.csv"))
    assert next(peek(tmp_path / "a.csv", encoding=encoding))["text"] == "La reunión es mañana"
    with pytest.raises(UserError, match="no encoding 'base64'"):
        next(peek(tmp_path / "a.csv", encoding="base64"))


def test_it_is_so_even_with_bytes_that_windows_lacks_but_english_dashes_are_read(read):
    with pytest.raises(UserError, match="cp850"):
        list(read("a.csv", "text\nÉl vio un pingüino mañana, qué día\n".encode("cp850")))
    assert read("b.csv", "text\nwell—maybe it’s fine\n".encode("cp1252"), ["text"]) == ["well—maybe it’s fine"]


def task(number, text, *annotations, question="tono"):
    def result(choice):
        return [{"from_name": question, "type": "choices", "value": {"choices": [choice]}}]

    done = [{"result": result(each.strip("~")), "was_cancelled": "~" in each} for each in annotations]
    data = {"text": text, "label": "imported"}
    return {"id": number, "data": data, "annotations": done, "predictions": [{"result": result("guessed")}]}


LABELLED = [("1", "hace sol", "P"), ("2", "llueve", "N"), ("3", "ni idea", None)]
COLUMNS = dict(zip(("id", "text", "label"), zip(*LABELLED, strict=True), strict=True))
TOOLS = {
    "label-studio.json": [task(1, "hace sol", "P"), task(2, "llueve", "N", "P", "N", "~P"), task(3, "ni idea")],
    "doccano.json": [{"id": int(id_), "text": text, "label": [label] * bool(label)} for id_, text, label in LABELLED],
    "older-doccano.json": [{"id": id_, "data": text, "label": [label] * bool(label)} for id_, text, label in LABELLED],
    "votes.json": {
        id_: {"tweet": text, "annotators": ["a", "b"], "labels": [label or "P", label or "N"]}
        for id_, text, label in LABELLED
    },
    "gaps.json": [{"id": id_, "text": text, "label": label or float("nan")} for id_, text, label in LABELLED],
    "by-column.json": {name: dict(enumerate(values)) for name, values in COLUMNS.items()},
    "lists.json": COLUMNS,
    "split.json": {"columns": list(COLUMNS), "index": [0, 1, 2], "data": LABELLED},
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", TOOLS)
def test_labelling_tools_and_data_frames(read, name, indent):
    assert read(name, json.dumps(TOOLS[name], indent=indent)) == LABELLED


def test_fasttext_and_a_list_of_strings(read):
    content = "__label__P hace sol\n__label__N\tllueve\nni idea __label__NEU\n"
    assert read("a.txt", content, ["text", "label"]) == [("hace sol", "P"), ("llueve", "N"), ("ni idea", "NEU")]
    assert read("a", json.dumps(TEXTS), ["text"]) == TEXTS


def test_a_project_with_two_questions_needs_one_named(read):
    content = json.dumps([task(1, "uno", "P"), task(2, "dos", "salud", question="tema")])
    with pytest.raises(UserError, match=r"several questions \(tono, tema\)"):
        read("a.json", content)
    assert read("a.json", content, ["label"], named={"label": ["tema"]}) == [None, "salud"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Ana B-PER\nvive O\nen O\nLugo B-LOC\n", "CoNLL"),
        ("Ana\tNP\tB-PER\nvive\tVM\tO\n\nSí\tRG\tO\n", "CoNLL"),
        ("la DET\ncasa NOUN\nroja ADJ\n\nsí ADV\n", "CoNLL"),
        ("# text = Sí ya\n1\tSí\tsí\tADV\t_\t_\t0\troot\t_\t_\n2\tya\tya\tADV\t_\t_\t1\tmod\t_\t_\n", "CoNLL"),
        ("tweet_id\n768213876278165504\n768213876278165505\n", "ids and no texts"),
        ("n|opinión|nota\n1|muy bien|P\n2|muy mal|N\n", "no column of text"),
        ('"n" "opinión" "nota"\n"1" 7 "muy bien" "P"\n"2" 8 "muy mal" "N"\n', "no column of text"),
        ("<!DOCTYPE html>\n<title>404</title>", "is HTML"),
        ("{\\rtf1\\ansi hola}", "RTF"),
        ("__label__a __label__b hola\n", "Multi-label"),
        ('{"text": "Ana", "label": [[0, 3, "PER"]]}', "not a single value"),
        ('{"text": "hola", "label": [0, 1, 0, 0]}', "Multi-label"),
    ],
    ids=range(12),
)
def test_what_is_not_a_text_on_each_line_is_refused(read, content, cause):
    with pytest.raises(UserError, match=cause):
        read("a.txt", content)


def test_prose_is_not_taken_for_any_of_those(read):
    for lines in (["sí, claro", "no, gracias", "ya, bueno"], ["bien;)", "vale;)", "eso;)"], ["VAMOS YA", "QUE SI"]):
        assert read("a.txt", "\n".join(lines), ["text"]) == lines


LONG = "Hoy cuento la historia entera de la biblioteca del pueblo & de quienes la levantaron. " * 5 + "Fin."


def test_long_posts_in_the_api_and_its_flattened_tables(read):
    posts = [
        {
            "id": "2",
            "text": LONG[:99],
            "note_post": {"text": LONG},
            "referenced_posts": [{"type": "replied_to", "id": "1"}],
        },
        {"id": "3", "text": "RT @ana: Hoy…", "referenced_posts": [{"type": "retweeted", "id": "2"}]},
    ]
    page = json.dumps({"data": posts, "includes": {"posts": posts[:1]}})
    assert read("a.jsonl", page, ["text", "reply_to"]) == [(LONG, "1"), (f"RT @ana: {LONG}", None)]
    assert read("a.csv", table([("text", "note_tweet.text"), ("Hoy…", LONG), ("sí", "")]), ["text"]) == [LONG, "sí"]


@pytest.mark.parametrize("given", ["", "data/tweets.js", "twitter.zip"])
def test_an_archives_long_posts_are_matched_by_time_and_opening(tmp_path, given):
    cut = LONG[:270].replace("&", "&amp;") + "… https://t.co/abc"
    tweets = [
        {"tweet": {"full_text": text, "created_at": f"Mon May 13 {hour}:00:01 +0000 2024"}}
        for text, hour in [(cut, 10), (f"@ana {cut}", 11), (cut, 12)]
    ]
    notes = [
        {"noteTweet": {"createdAt": f"2024-05-13T{hour}:00:00.000Z", "core": {"text": f"{LONG} {hour}"}}}
        for hour in (11, 10)
    ]
    (tmp_path / "data").mkdir()
    with zipfile.ZipFile(tmp_path / "twitter.zip", "w") as archive:
        for name, items in {"tweets": tweets, "note-tweet": notes}.items():
            content = f"window.YTD.{name.replace('-', '_')}.part0 = {json.dumps(items)}"
            archive.writestr(f"data/{name}.js", content)
            (tmp_path / f"data/{name}.js").write_text(content)
    assert [each.text for each in read_records(tmp_path / given)] == [f"{LONG} 10", f"@ana {LONG} 11", cut]


def labelled(labels):
    return {"train": [Record(line, text="hola", label=str(label)) for line, label in enumerate(labels, 1)]}


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([f"0.{number}" for number in range(10, 30)] * 3, "look like scores"),
        (["0,1", "0,25", "0,3", "0,47", "1"], "look like scores"),
        (range(100, 900, 7), "look like scores or ids"),
        ([f"c{number}" for number in range(1001)], "limit of 1,000 classes"),
    ],
    ids=range(4),
)
def test_scores_and_names_are_not_classes(labels, cause):
    with pytest.raises(UserError, match=cause):
        single_label.validate(labelled(labels))


@pytest.mark.parametrize(
    ("labels", "doubted"),
    [
        (["P", "P", "N", "P."], "P."),
        (["ironía", "ironía", "no", "ironia"], "ironia"),
        (["positivo"] * 3 + ["negativo", "positvo"], "positvo"),
        (["P", "P+", "N", "N+", "1", "-1", "1.5", "15"] + ["tema1", "ironía"] * 3 + ["tema2", "no ironía"], None),
        (["positivo"] * 3 + ["negativo", "postiivo"], "postiivo"),
        (["legal", "categoría A", "set_light_off"] * 3 + ["ilegal", "categoría B", "set_light_on"], None),
        (["argentino"] * 90 + ["argentina"] * 25, None),
        ([0.5, 1, 1.5, 2, 2.5, 3] * 2, None),
    ],
)
def test_a_mistyped_label_is_refused(capsys, labels, doubted):
    with pytest.raises(UserError, match=f"line {len(labels)}: '{doubted}'") if doubted else nullcontext():
        single_label.validate(labelled(labels))
    assert not capsys.readouterr().err


def parquet(columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file, compression="zstd", store_schema=False)
    return file.getvalue()


def test_what_expands_without_end_is_refused_before_its_first_record(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "RATIO_EXEMPT_BYTES", 1 << 20)
    monkeypatch.setattr(limits, "EXEMPT_LINES", 1 << 15)
    one_text = pa.DictionaryArray.from_arrays(pa.array([0] * 5000), ["hola " * 20_000])
    files = {
        "250 times": parquet({"text": one_text}),
        "250 times its": parquet({"text": ["hola " * 400_000]}),
        "lines for each of its bytes": gzip.compress(b"hola" + b"\n" * 100_000),
    }
    for cause, content in files.items():
        (tmp_path / "a").write_bytes(content)
        with pytest.raises(UserError, match=cause):
            next(read_records(tmp_path / "a"))


def test_quotes_that_never_close_do_not_take_quadratic_time(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "REREAD_LINES", 1000)
    (tmp_path / "a.csv").write_text("text,id\n" + 'a","b\n' * 500)
    with pytest.raises(UserError, match=r"line \d: too many quotes"):
        list(read_rows(tmp_path / "a.csv"))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    """One folder for all the examples of a property test, since pytest is slow to number thousands."""
    return tmp_path_factory.mktemp("examples")


CELLS = st.text("añÉ1😂 ,;|\t\"'\n=", min_size=1, max_size=12).map(str.strip).filter(lambda text: text[:1] not in "'")


@given(
    st.lists(CELLS, min_size=1, max_size=6),
    st.permutations(range(3)),
    st.sampled_from(",;|\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]),
)
def test_a_table_in_any_dialect_reads_back(scratch, texts, order, delimiter, quoting, ending, encoding):
    rows = [(str(number), text, "PN"[number % 2]) for number, text in enumerate(texts)]
    lines = (
        table([[row[at] for at in order]], delimiter=delimiter, quoting=quoting)
        for row in [("id", "text", "label"), *rows]
    )
    path = scratch / "a.csv"
    path.write_bytes("".join(line.removesuffix("\r\n") + ending for line in lines).encode(encoding))
    assert [(each.id, each.text, each.label) for each in read_records(path)] == rows


KEYS = st.sampled_from(
    [
        *("text", "label", "id", "data", "annotations", "annotators", "result", "value", "choices", "type", "columns"),
        *("tweet", "includes", "posts", "note_post", "referenced_posts", "user", "summary", "full_text", "taxonomy"),
    ]
)
VALUES = st.recursive(
    st.none() | st.floats() | st.integers(0, 2) | KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=15,
)
PIECES = st.sampled_from(
    [
        *(b"text", b"id", b"label", b"1", b" ", b",", b";", b"\t", b'"', b"\n", b"\r", b"\0", b"\xff", b"\xc3", b"\\"),
        *(b"b'", b"'", b"\\ud83d", b"<U+D83D>", b"<ed>", b"__label__", b"@highlight\n", b"<tweets>", b"<tweet>", b"["),
        *(b"{", b"}", b"\xff\xfe", b"PAR1", b"PK\x03\x04", b"\x1f\x8b", b"window.YTD.tweets.part0 = "),
    ]
)


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.txt", "a.json"])
@given(
    content=st.lists(PIECES | st.binary(max_size=2), max_size=25).map(b"".join) | VALUES.map(json.dumps).map(str.encode)
)
def test_any_bytes_give_records_or_a_clear_error(scratch, name, content):
    path = scratch / name
    path.write_bytes(content)
    try:
        rows = list(read_rows(path))
    except UserError as error:
        assert name in str(error)
    else:
        texts = [row.text for row in rows if isinstance(row, Record)]
        assert pa.array(texts, pa.string()).to_pylist() == texts
