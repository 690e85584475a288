"""On random labels, with copies among the texts, every score that is printed or stored stays at chance."""

import csv
import json
import random
import re
import shutil

import numpy as np
import pytest

import tuitbert
from support import DEMO, Project, json_lines, run_recipe
from tuitbert.finetune.classify.examples import Examples
from tuitbert.finetune.classify.methods.linear import train_tfidf
from tuitbert.finetune.classify.settings import METHODS
from tuitbert.finetune.splits import Splits
from tuitbert.inference.loading import load_classifier
from tuitbert.pipeline.report.headlines import headline

WORDS = sorted(set(re.findall(r"\b[a-z]{4,}\b", (DEMO / "tweets.jsonl").read_text("utf-8"))))
# Each task's metric, with a score that luck does not reach on 80 texts and that a model trained on them exceeds.
CEILINGS = {
    "single-label": ("accuracy", 68),
    "multi-label": ("exact_match", 45),
    "regression": ("pearson", 35),
    "tagging": ("accuracy", 48),
}
NETWORK = {"epochs": 6, "lr": 0.01, "batch_size": 32, "dropout": 0.0}
OPTIONS = {
    "encoder": {"encoder": "ENCODER", **NETWORK},
    **{name: {"vectors": "words", **NETWORK, "epochs": 2} for name in ("te", "dan", "att-lstm", "lstm", "cnn")},
    "frozen": {"encoder": "ENCODER", "penalty": 0.001},
    "prototypes": {"encoder": "ENCODER"},
    "zero-shot": {"encoder": "ENCODER", "phrases": {"a": "bien", "b": "mal"}},
    "tfidf": {},
}
REFITTED, FOLDED = {"method": "tfidf", "refit": True}, {"method": "tfidf", "folds": 3}
STRATEGIES = {
    "refitted": REFITTED,
    "folded": FOLDED,
    "average-of-refitted": {"method": "average", "members": ["refitted", "refitted"]},
    "average-of-folded": {"method": "average", "members": ["folded", "folded"]},
    "folded-average": {"method": "average", "members": ["folded", "folded"], "folds": 3},
}
SINGLE_LABEL_STRATEGIES = {
    "tuned": FOLDED | {"tune_bias": True, "search": {"cost": [0.01, 1]}},
    "tuned-average": {"method": "average", "members": ["tuned", "tuned"], "folds": 3},
    "seeds": OPTIONS["encoder"] | {"seeds": 2, "refit": True, "epochs": 2},
    "folded-network": OPTIONS["encoder"] | {"folds": 2, "epochs": 2},
    "folded-frozen": OPTIONS["frozen"] | {"method": "frozen", "folds": 3},
}


def rows_for(task):
    """Return two near duplicates of each of 240 texts, and the first 80 originals for the test file."""
    draw, rows, originals = random.Random(1), [], []
    for _ in range(240):
        words = draw.sample(WORDS, 8)
        starts = np.cumsum([0, *(len(word) + 1 for word in words[:-1])]).tolist()
        spans = [[start, start + len(word), draw.choice("XYO")] for start, word in zip(starts, words, strict=True)]
        label = {
            "single-label": draw.choice("ab"),
            "multi-label": [name for name in "ab" if draw.random() < 0.5],
            "regression": draw.random(),
            "tagging": [span for span in spans[:-1] if span[2] != "O"],
        }[task]
        texts = (" ".join([*words, "#hoy"]), " ".join([*words[:-1], "x" * len(words[-1])]))
        rows += [{"text": text, "label": label} for text in texts]
        originals.append({"text": " ".join(words), "label": label})
    return rows, originals[:80]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def train_every_method(folder, built, task):
    (folder / "d").mkdir()
    for name, rows in zip(("all", "test"), rows_for(task), strict=True):
        write_lines(folder / f"d/{name}.jsonl", rows)
    able = [name for name, method in METHODS.items() if task in method.tasks]
    models = {name: {"method": name} | OPTIONS[name] for name in able if name != "average"}
    models |= (STRATEGIES if "average" in able else {}) | (SINGLE_LABEL_STRATEGIES if task == "single-label" else {})
    stages = {
        "coins": {"kind": "dataset", "task": task, "train": "d/*.jsonl", "test": "d/test.jsonl", "dev_share": 0.5},
        "words": {"kind": "vectors", "corpus": "tweets", "width": 8, "min_count": 1, "epochs": 1},
        "tweets": {"kind": "corpus", "files": str(DEMO / "tweets.jsonl")},
        **{name: {"kind": "classify", "data": "coins"} | values for name, values in models.items()},
        "exported": {"kind": "export", "model": "folded-frozen" if task == "single-label" else "encoder"},
    }
    project = Project(folder).write(**json.loads(json.dumps(stages).replace("ENCODER", str(built.path("encoder")))))
    run_recipe(project)
    return project, [*models, "exported"]


@pytest.fixture(scope="module")
def coins(built, tmp_path_factory):
    return train_every_method(tmp_path_factory.mktemp("coins"), built, "single-label")


def figures(value, keys):
    """Return every number under one of these keys, at any depth, except the ends of intervals."""
    if isinstance(value, list):
        return [figure for each in value for figure in figures(each, keys)]
    found = []
    for key, each in value.items() if isinstance(value, dict) else ():
        found += np.ravel(each).tolist() if key in keys else [] if key == "intervals" else figures(each, keys)
    return found


def assert_at_chance(project, names, task):
    metric, ceiling = CEILINGS[task]
    keys = {metric, "dev_score", "source", "export"} if task == "single-label" else {metric}
    for name in names:
        log = project.path(name) / "log.jsonl"
        stored = figures([project.metrics(name), *(json_lines(log.read_text()) if log.exists() else [])], keys)
        assert stored and max(stored) < ceiling, name
    # The check can fail, since on its own training rows a model scores far above the ceiling.
    train = Splits(project.path("coins"))["train"]
    model = load_classifier(project.path("encoder"))
    if task != "tagging":  # without the thresholds that dev chose
        model = train_tfidf(Examples.from_split(model.task, train))
    assert model.task.scores(model.predict(train["text"]), train["label"])[metric] > ceiling + 10


@pytest.mark.parametrize("task", ["multi-label", "regression", "tagging"])
def test_every_method_of_the_other_tasks(built, tmp_path, task):
    project, names = train_every_method(tmp_path, built, task)
    assert_at_chance(project, names, task)
    if task == "multi-label":  # the baseline's thresholds are nested, as those of the same model are
        metrics = project.metrics("folded")
        baseline = metrics["baselines"]["tfidf"]["cross_validation"]["all"]
        assert baseline["macro_f1"] == metrics["cross_validation"]["macro_f1"]


def test_every_method_and_strategy_of_single_label_classification(coins):
    project, names = coins
    assert_at_chance(project, names, "single-label")
    for name in names:
        line = headline(project.store.resolve(name))
        assert max(map(float, re.findall(r"(?:dev|test|validation|export|source) (\d+\.\d)", line)), default=0) < 68


def test_an_average_of_a_model_with_itself_gains_nothing(coins):
    metrics = coins[0].metrics
    assert (
        metrics("tuned-average")["cross_validation"]["confusion"] == metrics("tuned")["cross_validation"]["confusion"]
    )
    assert metrics("average-of-refitted")["dev"] == metrics("refitted")["dev"]


def test_score_leaves_out_what_a_model_or_its_sources_learnt(coins):
    project, _ = coins
    for name in ("refitted", "average-of-folded", "exported"):
        done = project("score", name, "d/all.jsonl", "--json")
        assert "320 of 480 texts are not scored" in done.stderr
        assert json.loads(done.stdout)["accuracy"] < 68
    train = Splits(project.path("coins"))["train"]
    write_lines(project.folder / "learnt.jsonl", [{"text": f"{text} 😂", "label": "a"} for text in train["text"]])
    assert "has learnt all of these texts" in project("score", project.path("tfidf"), "learnt.jsonl", status=2).stderr


def test_a_search_counts_as_trained_if_any_of_its_methods_learns(coins):
    project, _ = coins
    searched = {"method": "average", "members": ["zero-shot"] * 2, "search": {"method": ["average", "tfidf"]}}
    run_recipe(project.write(searched={"kind": "classify", "data": "coins"} | searched))
    assert " of 480 texts are not scored" in project("score", "searched", "d/all.jsonl").stderr


def test_compare_scores_all_models_on_rows_that_none_learnt(coins):
    project, _ = coins
    done = project("compare", "average-of-refitted", "folded", "folded-frozen", "--split", "dev", "--format", "csv")
    assert max(float(row["mean"]) for row in csv.DictReader(done.stdout.splitlines())) < 68
    assert "exported@v1 has learnt" in project("compare", "tfidf", "exported", "--split", "dev", status=2).stderr

    glob = {"kind": "dataset", "train": "d/*.jsonl"}
    run_recipe(project.write(all=glob, greedy={"kind": "classify", "data": "all", "method": "tfidf", "refit": True}))
    assert "greedy@v1 has learnt" in project("compare", "tfidf", "greedy", status=2).stderr


def test_what_a_model_has_learnt_is_known_through_its_folder_a_copy_or_another_store(coins, tmp_path):
    project, _ = coins
    shutil.copytree(project.path("refitted"), project.folder / "copy", ignore=shutil.ignore_patterns("predictions"))
    assert "320 of 480 texts are not scored" in project("score", "./copy", "d/all.jsonl").stderr
    members = {"kind": "classify", "method": "average", "members": [str(project.path("tfidf"))] * 2, "data": "again"}
    again = {"kind": "dataset", "train": str(project.folder / "d/all.jsonl")}
    run_recipe(elsewhere := Project(tmp_path).write(again=again, both=members))
    ours, theirs = (
        each("score", name, again["train"], "--json").stdout for each, name in ((project, "tfidf"), (elsewhere, "both"))
    )
    assert json.loads(theirs)["rows"] == json.loads(ours)["rows"] < 480


def test_an_exports_shares_are_its_sources(coins):
    # The test rows alone are worded unlike the labelled ones, and would be refused.
    project, splits = coins[0], Splits(coins[0].path("coins"))
    texts = [*splits["train"]["text"], *splits["dev"]["text"], *splits["test"]["text"][:4]]
    write_lines(project.folder / "counted.jsonl", [{"text": text} for text in texts])
    source, export = (
        figures(json_lines(project("shares", name, "counted.jsonl", "--json").stdout), {"low", "high", "counted"})
        for name in ("folded-frozen", "exported")
    )
    assert len(source) == 6 and export == pytest.approx(source, abs=0.1)


@pytest.mark.parametrize(
    "stage",
    [
        {"kind": "classify", "method": "tfidf", "teacher": "refitted", "corpus": "tweets"},
        {"kind": "classify", "method": "frozen", "encoder": "seeds"},
        {"kind": "classify", "method": "average", "members": ["tfidf", "exported"], "data": "other"},
        {"kind": "explain", "classifier": "seeds"},
    ],
)
def test_a_stage_whose_input_has_learnt_its_dev_split_is_refused(coins, stage):
    dev = Splits(coins[0].path("coins"))["dev"]
    write_lines(coins[0].folder / "dev.jsonl", [{"text": text, "label": "ab"[len(text) % 2]} for text in dev["text"]])
    other = {"kind": "dataset", "train": "d/test.jsonl", "dev": "dev.jsonl"}
    with pytest.raises(tuitbert.UserError, match=r"has learnt the rows|trained on every dev text"):
        run_recipe(coins[0].write(other=other, late={"data": "coins"} | stage))


def test_authors_with_a_signature_do_not_lift_a_cross_validated_score(tmp_path):
    draw = random.Random(0)
    labels = ["ab"[number % 2] for number in range(40)]
    rows = [
        {
            "text": " ".join([*draw.sample(WORDS, 6), f"firma{'xyz'[who % 3]}{who * 7919:x}"]),
            "label": label,
            "author": who,
        }
        for who, label in enumerate(labels)
        for _ in range(5)
    ]
    write_lines(tmp_path / "signed.jsonl", rows)
    data, model = {"kind": "dataset", "train": "signed.jsonl"}, {"kind": "classify", **FOLDED}
    stages = {"apart": data, "mixed": data | {"columns": {"author": None}}}
    run_recipe(
        project := Project(tmp_path).write(**stages, **{f"on-{name}": model | {"data": name} for name in stages})
    )
    apart, mixed = (project.metrics(f"on-{name}")["cross_validation"]["accuracy"] for name in stages)
    assert apart < 68 < mixed
    # Forty authors tell less than 200 rows would, whose interval is 14 points wide.
    low, high = project.metrics("on-apart")["cross_validation"]["intervals"]["accuracy"]
    assert high - low > 17


def test_only_the_variants_that_were_trained_on_count_as_learnt(tmp_path):
    rows, test = rows_for("single-label")
    for name, part in {"es": rows[160:320], "pe": rows[:160], "dev": rows[320:], "test": test}.items():
        write_lines(tmp_path / f"{name}.jsonl", part)
    data = {"kind": "dataset", "train": {"es": "es.jsonl", "pe": "pe.jsonl"}, "dev": "dev.jsonl"}
    project = Project(tmp_path).write(
        data=data, es={"kind": "classify", "data": "data", "method": "tfidf", "train_on": "es"}
    )
    run_recipe(project)
    assert json.loads(project("score", "es", "test.jsonl", "--json").stdout)["rows"] == 80
    assert project.metrics("es")["leaks"]["dev"]["train"] == 0
