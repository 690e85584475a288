"""The classifier methods for few labels, with cross-validation and calibration."""

import json

import numpy as np
import pytest
import transformers
from pydantic import ValidationError
from sklearn.linear_model import LogisticRegression

import tuitbert
from answers import DEV, TEXTS, assert_stock_pipeline_agrees, probabilities
from support import DEMO, context_in, run_stage, trained
from tuitbert.core.errors import UserError
from tuitbert.corpus.readers import read_records
from tuitbert.finetune.classify import stage
from tuitbert.finetune.classify.methods import frozen, linear
from tuitbert.finetune.classify.settings import ClassifySettings
from tuitbert.finetune.splits import load_splits
from tuitbert.scoring.domain import centre_and_normalise
from tuitbert.tokenizer.serialization import load_tokenizer

TRAIN = list(read_records(DEMO / "sentiment-train.tsv"))
SIZES = {
    "vocab_size": 701,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
}
CONFIGS = {
    "xlm-roberta": transformers.XLMRobertaConfig(**SIZES, pad_token_id=0),
    "modernbert": transformers.ModernBertConfig(
        **SIZES, **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 0)
    ),
    "albert": transformers.AlbertConfig(**SIZES, embedding_size=8),
}


@pytest.fixture
def encoder(built):
    return str(built.path("encoder"))


def build_dataset(folder, built, rows, **options):
    folder.mkdir(exist_ok=True)
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(
        trained(folder / "data", built, "dataset", train=[str(folder / "rows.jsonl")], dev=[], test=[], **options)
    )


def embed(encoder, records):
    return centre_and_normalise(tuitbert.load(encoder).embed([each.text for each in records]).astype(float))


@pytest.mark.parametrize("architecture", ["bert", *CONFIGS])
def test_frozen_is_a_logistic_regression_on_the_vectors_in_stock_transformers_too(
    built, encoder, tmp_path, architecture
):
    if architecture in CONFIGS:
        encoder = str(tmp_path / "encoder")
        transformers.AutoModel.from_config(CONFIGS[architecture]).save_pretrained(encoder)
        load_tokenizer(built.path("vocab")).save_pretrained(encoder)
    folder = trained(tmp_path, built, "classify", method="frozen", encoder=encoder, penalty=0.1)
    reference = LogisticRegression(C=10, class_weight="balanced", max_iter=1000, tol=1e-7)
    reference.fit(embed(encoder, TRAIN), [each.label for each in TRAIN])
    np.testing.assert_allclose(probabilities(folder), reference.predict_proba(embed(encoder, DEV)), atol=3e-3)
    assert_stock_pipeline_agrees(folder)
    assert any(folder.glob("*.py")) == (architecture == "albert")


def test_each_distance_finds_the_nearest_prototype_of_its_geometry():
    generator = np.random.default_rng(0)
    classes = [centre_and_normalise(generator.normal(size=(size, 6))) for size in (1, 3, 9, 27)]
    means = np.array([each.mean(axis=0) for each in classes])
    texts = centre_and_normalise(generator.normal(size=(200, 6)))
    # In Klein's model, points equally far out have the plain mean as their Einstein midpoint.
    points, middles = np.tanh(frozen.RADIUS) * texts, np.tanh(frozen.RADIUS) * means
    depths = np.sqrt(np.outer(*(1 - (each**2).sum(axis=1) for each in (points, middles))))
    distances = {
        "cosine": -texts @ means.T / np.linalg.norm(means, axis=1),
        "euclidean": np.linalg.norm(texts[:, None] - means, axis=2),
        "hyperbolic": np.arccosh((1 - points @ middles.T) / depths),
    }
    for name, head in frozen.DISTANCES.items():
        weight, bias = head(means)
        assert (np.argsort(-texts @ weight.T - bias) == np.argsort(distances[name])).all(), name


def test_phrases_make_a_model_without_labels_and_add_a_class_without_moving_the_others(built, encoder, tmp_path):
    method, phrases = {"method": "prototypes", "encoder": encoder}, {"a": TEXTS[0], "b": TEXTS[1]}
    alone = trained(tmp_path / "alone", built, "classify", **method, data=None, phrases=phrases)
    assert [each.label for each in tuitbert.load(alone).predict(TEXTS[:2])] == ["a", "b"]
    before = probabilities(trained(tmp_path / "before", built, "classify", **method))
    after = probabilities(trained(tmp_path / "after", built, "classify", **method, phrases={"new": TEXTS[0]}))
    assert after[0].argmax() == 3
    np.testing.assert_allclose(after[:, :3] / after[:, :3].sum(axis=1, keepdims=True), before, atol=1e-4)


def test_choosing_among_many_trials_does_not_inflate_the_score(built, tmp_path, monkeypatch):
    class RandomEstimator(linear.TfidfEstimator):
        """Each trial has its own fixed guess for each text, so one of them is lucky."""

        def fit(self, train, dev):
            return super().fit(train, dev) if self.folder.parent.name == "everything" else {}

        def logits(self, examples):
            seeds = ([int(self.settings.cost), *text.encode()] for text in examples.texts)
            return np.array([np.random.default_rng(seed).normal(size=2) for seed in seeds])

    monkeypatch.setattr(linear, "TfidfEstimator", RandomEstimator)
    data = build_dataset(tmp_path, built, [{"text": f"texto {row}", "label": row % 2} for row in range(60)])
    search = {"search": {"cost": list(range(1, 41))}, "trials": 40}
    metrics = run_stage(tmp_path, built, "classify", data=data, method="tfidf", folds=3, **search)
    luckiest = max(each["dev_score"] for each in metrics["search"]["trials"])
    assert metrics["cross_validation"]["macro_f1"] < 55 < 60 < luckiest


def test_groups_and_copies_stay_in_one_fold_and_the_last_model_learns_every_row(built, tmp_path):
    names = ["".join(np.random.default_rng(number).choice(list("abcdefghijklmnop"), 9)) for number in range(30)]
    said = ["hace sol", "llueve mucho", "vamos tarde", "buena cena", "qué sueño", "otro lunes", "sin luz", "ya llegué"]
    rows = [
        {"text": f"{name} {each}", "label": index % 2, "usuario": name}
        for index, name in enumerate(names)
        for each in said
    ]

    def score(name, rows, **options):
        options |= {"data": build_dataset(tmp_path / name, built, rows), "method": "tfidf", "folds": 3, "cost": 1}
        return run_stage(tmp_path / name, built, "classify", **options)["cross_validation"]

    copies = [row | {"text": f"@user{index} {row['usuario']}", "usuario": None} for index, row in enumerate(rows)]
    mixed, apart = score("mixed", [row | {"usuario": None} for row in rows]), score("apart", rows)
    assert mixed["macro_f1"] > 95 > 70 > max(apart["macro_f1"], score("copies", copies)["macro_f1"])
    assert apart["rows"] == len(rows)
    assert [each.label for each in tuitbert.load(tmp_path / "apart/output").predict(names)] == ["0", "1"] * 15
    with pytest.raises(UserError, match="the dataset has no topic"):
        score("topic", rows, group_by="topic")


def test_a_network_is_cross_validated_in_parts_and_chooses_no_epoch(built, encoder, tmp_path):
    data = build_dataset(tmp_path, built, [{"text": each.text, "label": each.label} for each in TRAIN[:60]])
    values = {"data": data, "encoder": encoder, "epochs": 2, "folds": 2, "calibrate": True}
    metrics, context = run_stage(tmp_path / "whole", built, "classify", **values), context_in(tmp_path / "parts")
    stage.run_part(ClassifySettings(**values), context, 1, 2)
    assert len(list(context.work.glob("*/result.json"))) == 1
    assert stage.run(ClassifySettings(**values), context) == metrics
    assert metrics["best_epoch"] == 2
    assert not list(context.work.glob("*fold*/model/*.safetensors"))


@pytest.mark.parametrize("method", ["tfidf", "encoder", "average"])
def test_calibration_scales_the_saved_model_and_marks_out_of_domain_texts(built, encoder, tmp_path, method):
    options = {"method": method} | ({"encoder": encoder, "epochs": 1, "lr": 0.003} if method == "encoder" else {})
    if method == "average":
        options["members"] = [
            str(built.path("classifier")),
            str(trained(tmp_path / "a", built, "classify", method="tfidf")),
        ]
    plain = trained(tmp_path / "plain", built, "classify", **options)
    metrics, folder = run_stage(tmp_path, built, "classify", **options, calibrate=True), tmp_path / "output"
    powers = (probabilities(plain) * np.exp(metrics["bias"])) ** metrics["scale"]
    assert metrics["scale"] != 1
    np.testing.assert_allclose(probabilities(folder), powers / powers.sum(axis=1, keepdims=True), atol=1e-4)
    marks = [each.in_domain for each in tuitbert.load(folder).predict(["", "@ana", "xqzk wjv bnmq", *TEXTS])]
    assert marks[:3] == [False] * 3 and np.mean(marks[3:]) > 0.85
    assert tuitbert.load(plain).predict("hola")[0].in_domain is None
    if method == "encoder":
        assert_stock_pipeline_agrees(folder)


def test_a_suggested_row_takes_its_group_from_the_first_sheet_and_marks_its_copy_there(built, tmp_path):
    rows = [{"text": f"texto {row}", "label": "ab"[row % 2] if row else None, "grupo": row // 4} for row in range(12)]
    chosen = [{"text": f"texto {row}", "label": "ab"[row], "suggested_round": 1} for row in (0, 1)]
    train = load_splits(build_dataset(tmp_path, built, rows + chosen, unlabelled="skip"), "label")["train"]
    marked = [
        (text, group) for text, group, mark in zip(train["text"], train["group"], train["round"], strict=True) if mark
    ]
    assert sorted(marked) == [(f"texto {row}", train["group"][0]) for row in (0, 1, 1)]


def test_a_dataset_skips_unlabelled_rows_and_keeps_those_like_a_file(built, tmp_path):
    subjects = ("el gol del equipo en el partido", "la receta de sopa con cebolla")
    rows = [{"text": f"{subjects[row % 2]} {row}", "label": ("a", "b", None)[row % 3]} for row in range(60)]
    (tmp_path / "target.txt").write_text("".join(f"qué gol en el partido número {row}\n" for row in range(10)))
    with pytest.raises(UserError, match="unlabelled: skip"):
        build_dataset(tmp_path / "refused", built, rows)
    splits = load_splits(
        build_dataset(tmp_path, built, rows, unlabelled="skip", like=str(tmp_path / "target.txt")), "label"
    )
    assert [text.startswith("el gol") for split in splits.values() for text in split["text"]] == [True] * 20


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"method": "tfidf", "group_by": "author"}, "group_by needs folds"),
        ({"method": "tfidf", "folds": 5, "group_by": "hilo"}, "group: hilo"),
        ({"encoder": "e", "folds": 5, "seeds": 2}, "seeds needs a dev split"),
        ({"method": "tfidf", "folds": 2, "tune_bias": True}, "at least 3 folds"),
        ({"method": "tfidf", "data": None}, "data is required"),
        ({"method": "frozen", "encoder": "e", "data": None, "phrases": {0: "a", 1: "b"}, "folds": 5}, "needs labelled"),
        ({"search": {"method": ["tfidf", "frozen"]}}, "encoder is required"),
        ({"search": {"method": ["tfidf", "frozen"]}, "encoder": "e", "lr": 1}, "the method is tfidf or frozen"),
        ({"search": {"method": ["tfidf", "svm"]}}, "search.method cannot be svm"),
    ],
)
def test_settings_that_make_no_sense(values, cause):
    with pytest.raises(ValidationError, match=cause):
        ClassifySettings(**{"data": ""} | values)
