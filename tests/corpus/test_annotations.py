"""What annotation tools export: spans, tag schemes, JSON in cells, documents, and each annotator's rows."""

import csv
import io
import json
import shutil

import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Dataset, Features, List, Value

from tuitbert.core.errors import UserError
from tuitbert.pipeline.api.predicting import peek
from tuitbert.pipeline.run.recipe import Recipe

TEXT = "😂😂😂😂 hoy Eva va a San Luis"
ENTITIES = [("Eva", "PER"), ("San Luis", "LOC")]


def table(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


@pytest.fixture
def entities(shown):
    def entities(content, **options):
        labels = shown(content, "label", **options)
        return [label and [(span["text"], span["label"]) for span in label] for label in labels]

    return entities


def spans(text=TEXT, encoding="utf-32-le", chosen=ENTITIES):
    """Return spans as Label Studio writes them, with offsets in the units of an encoding."""

    def offset(index):
        return len(text[:index].encode(encoding)) // len("a".encode(encoding))

    return [
        {"start": offset(text.index(word)), "end": offset(text.index(word) + len(word)), "text": word, "labels": [kind]}
        for word, kind in chosen
    ]


def triples(*arguments, **options):
    return [[each["start"], each["end"], *each["labels"]] for each in spans(*arguments, **options)]


def studio(*annotations, text=TEXT):
    results = ([{"from_name": "ner", "value": value} for value in values] for values in annotations)
    return {"id": 1, "data": {"text": text}, "annotations": [{"result": result} for result in results]}


ARGILLA = [{"start": start, "end": end, "label": kind} for start, end, kind in triples()]
SPANS = {
    "UTF-16": [studio(spans(encoding="utf-16-le"))],
    "bytes": [studio(spans(encoding="utf-8"))],
    "two countings": [studio([spans()[0], spans(encoding="utf-16-le")[1]])],
    "converted line ends": [studio(spans(f"a\n{TEXT}", "utf-16-le"), text=f"a\r\n{TEXT}")],
    "votes": [studio(spans(), spans()[:1], spans(chosen=[*ENTITIES, ("hoy", "LOC")]))],
    "JSON in a cell": table(["text", "label"], [TEXT, json.dumps(spans(encoding="utf-16-le"))]),
    "Python in a cell": table(["text", "label"], [TEXT, list(map(tuple, triples()))]),
    "Argilla": [{"fields": {"text": TEXT}, "responses": {"ner": [{"value": ARGILLA, "user_id": "a"}]}}],
    "Prodigy": [{"text": TEXT, "_input_hash": 1, "answer": "accept", "tokens": [{"id": 0}], "spans": ARGILLA}],
}


@pytest.mark.parametrize("task", [None, "tagging"])
@pytest.mark.parametrize("name", SPANS)
def test_spans_cover_their_own_words(entities, name, task):
    assert entities(SPANS[name], task=task) == [ENTITIES]


def test_spans_without_their_text_count_one_way_in_a_whole_file(entities):
    # Alone, the first span would cover `Eva` in code points.
    shifted = {"text": TEXT, "label": triples(encoding="utf-16-le", chosen=[("hoy", "DAY")])}
    telling = {"text": TEXT, "label": triples(encoding="utf-16-le")}
    assert entities([shifted, telling], task="tagging") == [[("hoy", "DAY")], ENTITIES]
    with pytest.raises(UserError, match=r"line 3.*counts an emoji differently"):
        entities([telling, telling, {"text": "😂 hoy Eva va", "label": [[6, 9, "PER"]]}], task="tagging")


def test_a_text_in_which_an_annotator_found_nothing_is_labelled(entities):
    unseen = studio(text="otro") | {"annotations": []}
    assert entities([studio([], text="nada"), studio(spans()), unseen], task="tagging") == [[], ENTITIES, None]
    assert entities(table(["text", "label", "annotator"], ["nada", "", 1]), task="tagging") == [[]]


@pytest.mark.parametrize(
    ("tags", "kind"),
    [
        ("O B I B", "ENTITY"),
        ("o b e s", "ENTITY"),
        ("O B_DISH I_DISH B_DISH", "DISH"),
        ("0 DISH-B DISH-I DISH-B", "DISH"),
        ("_ B-DISH M-DISH S-DISH", "DISH"),
    ],
)
def test_every_tag_scheme_gives_the_same_entities(entities, tags, kind):
    content = "".join(f"{word} {tag}\n" for word, tag in zip(["un", "pan", "casero", "té"], tags.split(), strict=True))
    assert entities(content, name="a.conll") == [[("pan casero", kind), ("té", kind)]]


def test_a_type_may_hold_a_space(entities):
    content = "Ana -X- B-Nombre propio\nPaz -X- I-Nombre propio\nvino -X- O\n"
    assert entities(content, name="a.txt") == [[("Ana Paz", "Nombre propio")]]


WORDS, NUMBERS, NAMES = ["vi", "a", "Ana", "Paz"], [0, 0, 1, 2], ["O", "B-PER", "I-PER"]


@pytest.mark.parametrize("task", [None, "tagging"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", [{"tokens": WORDS, "ner_tags": NUMBERS}]),
        ("a.csv", table(["tokens", "ner_tags"], ["['vi' 'a' 'Ana'\n 'Paz']", "[0 0 1 2]"])),
        ("a.conll", "vi 0\na 0\nAna 1\nPaz 2\n"),
    ],
    ids=range(3),
)
def test_numbered_tags_need_their_names(entities, name, content, task):
    with pytest.raises(UserError, match=r"is a number.*--label-names"):
        entities(content, name=name, task=task)
    assert entities(content, name=name, task=task, label_names=",".join(NAMES)) == [[("Ana Paz", "PER")]]


def test_parquet_has_the_names_of_its_tags(tmp_path):
    features = Features({"tokens": List(Value("string")), "ner_tags": List(ClassLabel(names=NAMES))})
    pq.write_table(Dataset.from_dict({"tokens": [WORDS], "ner_tags": [NUMBERS]}, features).data.table, tmp_path / "a")
    [row] = peek(tmp_path / "a", task="tagging")
    assert row["label"] == [{"start": 5, "end": 12, "text": "Ana Paz", "label": "PER"}]


def test_numbered_classes_take_their_names(shown):
    assert shown("text,label\nuno,7\ndos,-1\n", "label", label_names="7=ira,9=asco") == ["ira", None]
    content = [{"text": "uno", "label": [1, 0, 1]}, {"text": "dos", "label": "0;1"}]
    assert shown(content, "label", task="multi-label", label_names=[*"abc"]) == [["a", "c"], ["a", "b"]]
    with pytest.raises(UserError, match="could not be read"):
        shown("text,label\nuno,3\n", "label", label_names=[*"abc"])


@pytest.mark.parametrize("stated", ["", "# text = ¡Vengo del mar!\n"])
def test_conllu_is_read_as_it_was_written(shown, stated):
    rows = [
        *(("1", "¡", "PUNCT", "SpaceAfter=No"), ("2", "Vengo", "VERB", "_"), ("2.1", "yo", "PRON", "_")),
        *(("3-4", "del", "_", "_"), ("3", "de", "ADP", "_"), ("4", "el", "DET", "_")),
        *(("5", "mar", "NOUN", "_" if stated else "SpaceAfter=No"), ("6", "!", "PUNCT", "_")),
    ]
    [(text, label)] = shown(
        stated + "".join("{}\t{}\t_\t{}\t_\t_\t_\t_\t_\t{}\n".format(*row) for row in rows), "text", "label"
    )
    assert text == "¡Vengo del mar!"
    assert (
        " ".join(f"{span['text']}/{span['label']}" for span in label) == "¡/PUNCT Vengo/VERB del/ADP mar/NOUN !/PUNCT"
    )


@pytest.mark.parametrize(
    ("label", "task", "expected"),
    [
        ({"choices": ["b", "atención"]}, "multi-label", ["atención", "b"]),
        ([{"taxonomy": [["a", "b"], ["c"]]}], "multi-label", ["a/b", "c"]),
        ([0, 1, 1], "multi-label", ["1", "2"]),
        ({"choices": ["P"]}, "single-label", "P"),
        ([{"rating": 4}], "regression", 4),
        (["a", "b"], None, ["a", "b"]),
    ],
)
def test_a_label_in_a_cell_is_read_as_it_is_in_json(shown, label, task, expected):
    cells = (table(["text", "label"], ["uno", write(label)]) for write in (json.dumps, repr))
    for content in ([{"text": "uno", "label": label}], *cells):
        assert shown(content, "label", task=task) == [expected]


def test_objects_are_not_taken_for_labels(shown):
    content = [{"text": "uno", "label": [{"name": "a"}, {"name": "b"}]}]
    with pytest.raises(UserError, match="not a list of labels"):
        shown(content, "label", task="multi-label")
    assert shown(content, "label", task="multi-label", columns={"label": "label.name"}) == [["a", "b"]]


ANSWERS = [("a", "P", "submitted"), ("b", "N", "discarded"), ("c", "N", "draft")]


@pytest.mark.parametrize(
    "record",
    [
        {"responses": {"tono": [{"user_id": user, "value": value, "status": state} for user, value, state in ANSWERS]}},
        {"responses": [{"values": {"tono": {"value": value}}, "status": state} for _, value, state in ANSWERS]},
        {"_server_id": "x", "text": "uno", "tono.responses": [*"PN"], "tono.responses.status": ["submitted", "draft"]},
    ],
)
def test_argilla_gives_the_responses_that_were_submitted(shown, record):
    suggested = {} if "text" in record else {"fields": {"tuit": "uno"}, "suggestions": {"tono": {"value": "N"}}}
    assert shown([{"id": "r"} | suggested | record], "id", "text", "label") == [("r", "uno", "P")]


def annotators(*labels):
    return {
        f"{name}.jsonl": [{"id": row, "text": TEXT + "!" * row, "label": label} for row, label in enumerate(own)]
        for name, own in zip("abc", labels, strict=False)
    }


@pytest.mark.parametrize(
    ("task", "labels", "expected"),
    [
        ("single-label", ["PPN", "PNP", ["N", "N", None]], ["P", "N", None]),
        ("multi-label", [[["a", "b"], ["c"]], [["a"], []], [["a"], []]], [["a"], []]),
        ("regression", [[1, 2], [2, None]], [1.5, 2]),
    ],
)
def test_a_file_or_a_row_for_each_annotator_gives_votes(shown, task, labels, expected):
    files = annotators(*labels)
    rows = [row | {"annotator": name} for name, own in files.items() for row in own]
    assert shown(files, "label", task=task) == shown(rows, "label", task=task) == expected


def test_an_annotator_who_never_saw_a_text_does_not_vote_on_it(entities):
    both, one = triples(), triples()[:1]
    assert entities(annotators([[], [], []], [both, [], []], [[], both, []]), task="tagging") == [ENTITIES] * 2 + [[]]
    assert entities(annotators([both, one], [both, []], [one, []]), task="tagging") == [ENTITIES, []]
    assert entities(annotators([both, both], [both, one]), task="tagging") == [ENTITIES, None]


def test_files_that_merely_share_a_text_are_not_annotators(shown):
    files = {"a.csv": "text,label\nsí,P\nuno,P\ndos,N\n", "b.csv": "text,label\nsí,N\ntres,P\ncuatro,N\n"}
    assert shown(files, "label", task="single-label") == [*"PPNNPN"]


BRAT = {
    "annotation.conf": "[entities]\nPER\n",
    "uno.txt": "😂 AVISO\r\n\r\nVino Ana\r\nPaz",
    "uno.ann": "T1\tPER 16 19;21 24\tAna Paz\n#1\tAnnotatorNotes T1\tduda\nA1\tSeguro T1\n",
    "dos.txt": "id,text\n1,nadie",
    "dos.ann": "",
}


def test_brat_is_read_from_a_folder_a_zip_or_a_recipe(write):
    folder = write(BRAT)
    for path in (folder, shutil.make_archive(folder, "zip", folder), [folder / "dos.txt", folder / "uno.txt"]):
        rows = {row["id"]: [span["text"] for span in row["label"]] for row in peek(path, task="tagging")}
        assert rows == {"dos": [], "uno": ["Ana\r\nPaz"]}
    (folder / "r.yaml").write_text("stages: {d: {kind: dataset, task: tagging, train: u*.txt}}")
    recipe = Recipe(folder / "r.yaml")
    assert [file.name for file in recipe.files(recipe.stages["d"], ("train",), "u*.txt")] == ["uno.txt", "uno.ann"]
    with pytest.raises(UserError, match=r"annotations of uno\.txt"):
        next(peek(folder / "uno.ann"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [("T1\tPER 0 3\tEva", "covers 'Ana'"), ("T1\tPER 0 3;6 9\tAna Paz", "skips some words"), ("Ana", "not BRAT's")],
)
def test_a_wrong_annotation_is_named_with_its_line(shown, line, cause):
    with pytest.raises(UserError, match=rf"a\.ann, line 2: .*{cause}"):
        shown({"a.txt": "Ana y Paz", "a.ann": f"\n{line}"}, "label")


def test_brat_may_have_a_folder_for_each_annotator(entities):
    kinds = {"a": "PER", "b": "LOC", "c": "LOC"}
    files = {f"{name}/1.txt": "Soria" for name in kinds}
    files |= {f"{name}/1.ann": f"T1\t{kind} 0 5\tSoria" for name, kind in kinds.items()}
    assert entities(files, task="tagging") == [[("Soria", "LOC")]]


ARTICLE = "Abre el mercado\n\nTiene cien puestos. Cierra a las dos.\n\nHabrá música."


def test_text_files_are_all_documents_or_all_lines(shown):
    articles = {"a.txt": ARTICLE, "b.txt": "Título\nUna línea.", "c/d.md": ARTICLE}
    assert shown(articles, "id", "text") == list(zip("abd", articles.values(), strict=True))
    assert len(shown(articles, "text", documents=False)) == 8
    assert len(shown(ARTICLE, "text", name="a.txt")) == 3
    assert shown(ARTICLE, "text", name="a.txt", documents=True) == [ARTICLE]
    assert shown({f"{10**18 + 1}.txt": "uno\ndos"}, "id") == [str(10**18 + 1)]
    assert shown({"a.txt": "uno\ndos\n\ntres\ncuatro", "b.txt": "cinco\nseis."}, "id") == [*"123456"]
    assert shown({"LEEME.txt": ARTICLE, "README.md": ARTICLE, "z.txt": "uno\ndos"}, "text")[-2:] == ["uno", "dos"]
    for unclear in (ARTICLE.replace("\n\n", "\n").replace("música", "luz. Y música"), "un tuit\n\n" * 9):
        with pytest.raises(UserError, match="--documents or --no-documents"):
            shown({"a.txt": unclear, "b.txt": unclear}, "text")


@pytest.mark.parametrize("gold", ["id\tlabel\nd1\tP\nd2\tN\n", "archivo,etiqueta\nd1.txt,P\nd2.txt,N\n"])
def test_labels_join_documents_by_their_names(shown, write, gold):
    rows = shown({"d1.txt": "uno\ndos", "d2.txt": "tres"}, "text", "label", gold=write({"gold.csv": gold}))
    assert rows == [("uno\ndos", "P"), ("tres", "N")]
