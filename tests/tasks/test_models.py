"""Each task from a file to predictions, with tuitbert and with stock `transformers`."""

import csv
import io
import json
import random
import shutil
from dataclasses import asdict

import pytest
import torch
import transformers
from transformers import pipeline

import tuitbert
from support import Project, context_in, json_lines, run_recipe, run_stage, trained
from tuitbert.core.errors import UserError
from tuitbert.corpus import dataset
from tuitbert.corpus.settings import DatasetSettings
from tuitbert.tokenizer.serialization import load_tokenizer

LABELS, FILLERS = {"gusto": "feliz", "pena": "triste"}, ["hoy", "muy", "día", "qué", "pero", "ya", "todo"]
NAMES = {"PER": ["@ana", "Pedro Sánchez"], "LOC": ["Madrid", "Lugo"]}
TASKS = {"moods": "multi-label", "price": "regression", "names": "tagging"}
READER_OPTIONS = {"moods": {"label_columns": list(LABELS)}, "price": {"columns": {"label": "price"}}, "names": {}}
TRAINING = {
    "moods": {"epochs": 16, "lr": 0.01, "batch_size": 30},
    "price": {"epochs": 10, "lr": 0.005, "batch_size": 8},
    "names": {"epochs": 5, "lr": 0.01, "batch_size": 16, "max_length": 12},
}
TEXTS = ["hoy feliz pero triste", "qué día", "ya Pedro Sánchez en Madrid, muy triste"]


def write_data(folder, name, rows):
    rng, table, conll = random.Random(name), [["text", *LABELS, "price"]], ""
    for _ in range(rows):
        flags = [rng.random() < 0.3 for _ in LABELS]
        words = [*rng.sample(FILLERS, 3), *(word for word, on in zip(LABELS.values(), flags, strict=True) if on)]
        rng.shuffle(words)
        table.append([" ".join(words), *map(int, flags), f"{5000 + 300 * flags[0] - 200 * flags[1]},5"])
        parts = [(word, "O") for word in words] + [(rng.choice(each), kind) for kind, each in NAMES.items()]
        rng.shuffle(parts)
        conll += "".join(f"{word} {kind}\n" for phrase, kind in parts for word in phrase.split()) + "\n"
    with (folder / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file).writerows(table)
    (folder / f"{name}.txt").write_text(conll)


def save_tiny_model(folder, built, family, head="Model", **options):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 0)
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(vocab_size=701, **sizes, **tokens, **options)
    getattr(transformers, family + head)(config).save_pretrained(folder)
    load_tokenizer(built.path("vocab")).save_pretrained(folder)
    return folder


def held_out_file(name):
    return "test.txt" if name == "names" else "test.csv"


@pytest.fixture(scope="module")
def user(built, tmp_path_factory):
    project, stages = Project(tmp_path_factory.mktemp("tasks")), {}
    write_data(project.folder, "train", 160)
    write_data(project.folder, "test", 40)
    save_tiny_model(project.folder / "tiny", built, "Bert")
    for name, task in TASKS.items():
        files = {"train": held_out_file(name).replace("test", "train"), "test": held_out_file(name), "dev_share": 0.25}
        stages[f"{name}-data"] = {"kind": "dataset", "task": task, **files, **READER_OPTIONS[name]}
        tuning = {"dropout": 0, "seeds": 2, **TRAINING[name]}
        stages[name] = {"kind": "classify", "data": f"{name}-data", "encoder": "tiny", **tuning}
    run_recipe(project.write(**stages))
    return project


@pytest.mark.parametrize("name", TASKS)
def test_a_task_is_learnt_and_every_command_gives_the_same_score(user, name):
    metrics = user.metrics(name)
    metric, scores = metrics["metric"], metrics["test"]["all"]
    assert scores["rmse"] < 40 if name == "price" else scores[metric] > 90
    columns = ["--column=label=price"] if name == "price" else []
    assert json.loads(user("score", name, held_out_file(name), "--json", *columns).stdout) == scores
    stored, run, *baselines = csv.DictReader(io.StringIO(user("compare", name, user.path(name), "--format=csv").stdout))
    assert [float(stored["mean"]), float(run["mean"])] == pytest.approx(
        [metrics["seeds"]["test"]["all"]["mean"], scores[metric]], abs=1e-3
    )
    assert sorted(float(row["mean"]) for row in baselines) == sorted(
        each["test"]["all"][metric] for each in metrics["baselines"].values()
    )
    assert float(baselines[-1]["p"]) < 0.01


def assert_stock_agrees(folder, texts=TEXTS):
    model = tuitbert.load(folder, device="cpu")
    options = {"device": "cpu", "trust_remote_code": any(folder.glob("*.py"))}
    for text, ours in zip(texts, model.predict(texts), strict=True):
        if model.task == "tagging":
            theirs = pipeline("token-classification", str(folder), aggregation_strategy="first", **options)(text)
            assert [(each["start"], each["end"], each["entity_group"]) for each in theirs] == [
                (span.start, span.end, span.label) for span in ours.spans
            ]
            continue
        [theirs] = pipeline("text-classification", str(folder), top_k=None, **options)([text])
        scores = {each["label"]: each["score"] for each in theirs}
        if model.task == "regression":
            assert [*scores.values()] == pytest.approx([ours.value], rel=1e-5, abs=1e-5)
        else:
            assert scores == pytest.approx(ours.scores, abs=1e-4)
            assert sorted(label for label in scores if scores[label] > 0.5) == ours.labels


@pytest.mark.parametrize("name", TASKS)
def test_stock_transformers_gives_the_same_answers(user, name):
    assert_stock_agrees(user.path(name), ["hoy feliz pero triste", "ya Madrid"])


@pytest.mark.parametrize(
    ("family", "head", "options"),
    [
        ("Bert", "ForSequenceClassification", {"problem_type": "multi_label_classification"}),
        ("Electra", "ForSequenceClassification", {"problem_type": "regression", "num_labels": 1}),
        *(
            (family, "ForTokenClassification", {"id2label": dict(enumerate(["O", "B-A", "I-A"]))})
            for family in ("Roberta", "ModernBert")
        ),
    ],
)
def test_other_peoples_models_answer_as_in_their_own_pipeline(built, tmp_path, family, head, options):
    assert_stock_agrees(save_tiny_model(tmp_path, built, family, head, type_vocab_size=2, **options))


def test_a_tagger_that_no_stock_class_computes_carries_its_code(user, built, tmp_path):
    stage = {"data": str(user.path("names-data")), "encoder": str(user.folder / "tiny"), "epochs": 1}
    assert_stock_agrees(trained(tmp_path, built, "classify", **stage, layer_mix=True))


def test_predict_tags_the_raw_tweet_to_its_end_in_lines_and_sheets(user):
    text = "  hoy &amp; @Lucía_9 qué día\r\n" + "pero ya todo " * 30 + "MADRID"
    (user.folder / "new.jsonl").write_text(json.dumps({"text": text}))
    [line] = json_lines(user("predict", "names", "new.jsonl").stdout)
    found = [(text[span["start"] : span["end"]], span["label"]) for span in line["spans"]]
    assert ("@Lucía_9", "PER") in found and found[-1] == ("MADRID", "LOC")
    assert line["spans"] == list(map(asdict, tuitbert.load(user.path("names")).predict(text)[0].spans))
    [row] = csv.DictReader(io.StringIO(user("predict", "names", "new.jsonl", "--format=csv").stdout))
    assert row["spans"].endswith(f"MADRID [LOC {len(text) - 6}-{len(text)}]")


def test_a_labelled_sheet_is_not_read_back_as_the_truth(user):
    (user.folder / "new.csv").write_text("text\n" + "\n".join(TEXTS[:2]))
    user("predict", "moods", "new.csv", "-o", "out.csv")
    rows = csv.DictReader(io.StringIO((user.folder / "out.csv").read_text()))
    assert [row["labels"] for row in rows] == ["gusto; pena", ""]
    assert "no label to score" in user("score", "moods", "out.csv", status=2).stderr


@pytest.mark.parametrize("name", ["moods", "price"])
def test_the_linear_methods_and_their_average_are_cross_validated(user, built, tmp_path, name):
    data, encoder = str(user.path(f"{name}-data")), str(user.path(name))
    frozen = trained(tmp_path / "frozen", built, "classify", data=data, method="frozen", encoder=encoder, penalty=0.1)
    assert_stock_agrees(frozen)
    metrics = run_stage(
        tmp_path / "tfidf", built, "classify", data=data, method="tfidf", folds=3, search={"cost": [0.001, 10]}
    )
    members = [str(frozen), str(tmp_path / "tfidf" / "output")]
    average = run_stage(tmp_path / "average", built, "classify", data=data, method="average", members=members)
    for scores in (metrics["cross_validation"], average["test"]["all"]):
        assert scores["rmse"] < 40 if name == "price" else scores["macro_f1"] > 90


def test_soft_labels_learn_the_spread_of_votes(user, built, tmp_path):
    rows = "feliz,P,P,P,N\ntriste,N,N,N,N\n"
    (tmp_path / "dev.csv").write_text("text,a,b,c,d\n" + rows.replace(",", " hoy,", 1).replace("triste", "triste hoy"))
    (tmp_path / "votes.csv").write_text("text,a,b,c,d\n" + rows * 30)
    files = DatasetSettings(train=str(tmp_path / "votes.csv"), dev=str(tmp_path / "dev.csv"), annotators=[*"abcd"])
    dataset.run(files, context := context_in(tmp_path / "data"))
    stage = {"data": str(context.output), "encoder": str(user.folder / "tiny"), "lr": 0.005, "batch_size": 6}
    model = trained(tmp_path, built, "classify", **stage, epochs=6, soft_labels=True, folds=2)
    assert tuitbert.load(model).predict("feliz")[0].scores["P"] == pytest.approx(0.75, abs=0.1)
    with pytest.raises(UserError, match="no votes"):
        trained(tmp_path, built, "classify", encoder=stage["encoder"], soft_labels=True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (["names.pooling=mean"], "names.pooling: this does not apply"),
        (["price.calibrate=true"], "price.calibrate: this does not apply"),
        (["price-data.task=tagging", "price.folds=3", "price.seeds=1"], "price.folds"),
    ],
)
def test_what_a_task_cannot_do_is_refused_before_any_work(user, tmp_path, changes, cause):
    options = [f"--set={each}" for each in changes]
    assert cause in user.run("--store", tmp_path / "store", *options, status=2).stderr
    assert not [*tmp_path.glob("store/*/v1")]


def test_commands_for_classes_say_so(user):
    assert "is a tagging model" in user("shares", "names", "test.csv", status=2).stderr
    assert "is a regression model" in user("score", "price", "test.csv", "--estimate", status=2).stderr
    assert "is a tagging model" in user("explain", "names", "hola", status=2).stderr


def test_a_suite_has_a_row_for_each_encoder_and_the_report_every_task(user, built, tmp_path):
    project = Project(shutil.copytree(user.folder, tmp_path / "copy"))
    save_tiny_model(project.folder / "modern", built, "ModernBert")
    changes = [f"--set={name}.{each}" for name in TASKS for each in ("encoder=$ENCODER", "epochs=1", "seeds=1")]
    changes.append("--set=price.seeds=2")
    table = project("compare", "--suite", "recipe.yaml", "tiny", "modern", "--format=csv", *changes).stdout
    header, _, modern, lexical, constant = csv.reader(io.StringIO(table))
    assert header == ["Encoder", "moods (macro-F1)", "price (Pearson)", "names (entity F1)", "Mean"]
    metrics = zip(TASKS, ("macro_f1", "pearson", "entity_f1"), strict=True)
    scores = [project.metrics(f"{name}-modern")["test"]["all"][metric] for name, metric in metrics]
    by_seed = project.metrics("price-modern")["seeds"]["test"]["all"]["pearson"]
    scores[1] = sum(by_seed) / 2
    assert by_seed[0] != by_seed[1]
    assert list(map(float, modern[1:])) == pytest.approx([*scores, sum(scores) / 3], abs=1e-3)
    assert float(lexical[-1]) > 80 > float(constant[-1])
    named = project("compare", *(f"{name}-modern" for name in TASKS), "--format=csv").stdout
    assert list(csv.reader(io.StringIO(named)))[1] == modern
    long = project("compare", "--suite", "recipe.yaml", "tiny", "modern", "--format=long-csv", *changes).stdout
    rows = [row for row in csv.DictReader(io.StringIO(long)) if row["encoder"] == "modern"]
    assert [(row["seed"], float(row["score"])) for row in rows[1:3]] == list(zip("01", by_seed, strict=True))
    assert len(rows) == 4 and all(0 < float(row["p"]) <= 1 for row in rows)

    done = project("report", "-o", "page.html")
    page = (project.folder / "page.html").read_text()
    assert "left out" not in done.stderr
    assert f"<b>{project.metrics('price')['test']['all']['rmse']:.3f}</b>" in page
    assert all(each in page for each in ("Entity F1", "Threshold", "The largest errors"))


@pytest.mark.parametrize("name", TASKS)
def test_train_takes_any_task(user, name):
    columns = {"moods": [f"--column=label={each}" for each in LABELS], "price": ["--column=label=price"], "names": []}
    options = ["--name", f"own-{name}", "--task", TASKS[name], "--encoder", "tiny", *columns[name]]
    assert "the baselines score" in user("train", held_out_file(name), *options).stdout
    assert user.metrics(f"own-{name}")["task"] == TASKS[name]
