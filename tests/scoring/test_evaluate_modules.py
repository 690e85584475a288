"""The metrics as `evaluate` modules: offline, equal to our own scores, and inside a real `Trainer`."""

import socket
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tuitbert
from tuitbert import UserError
from tuitbert.scoring.rouge import SummaryScores
from tuitbert.scoring.scorers import classification_scores
from tuitbert.tasks.multi_label import MultiLabel
from tuitbert.tasks.regression import Regression
from tuitbert.tasks.tagging import Tagging

TAGS = ["O", "B-PER", "I-PER"]
TINY = {"vocab_size": 12, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("evaluate")


def forget_cached_scripts():
    for name in [name for name in sys.modules if name.split(".")[0] == "evaluate_modules"]:
        del sys.modules[name]


@pytest.fixture
def load(cache, monkeypatch):
    """Load a module by name. The test fails if anything creates a socket or looks up a host."""
    import evaluate

    attempts = []

    def refuse(*arguments, **_):
        attempts.append(arguments)
        raise OSError("This test has no network.")

    monkeypatch.setattr(socket.socket, "__init__", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(evaluate.config, "HF_MODULES_CACHE", cache / "modules")
    # Another test may have put the user's cache on the path, or imported scripts from it.
    monkeypatch.syspath_prepend(cache / "modules")
    forget_cached_scripts()
    yield lambda name, **options: evaluate.load(tuitbert.metric_path(name), cache_dir=str(cache), **options)
    forget_cached_scripts()
    assert not attempts


def assert_same(flat, report):
    for name, value in report.items():
        if isinstance(value, int | float):
            assert flat[name] == value
    for name, interval in report["intervals"].items():
        assert [flat[f"{name}_low"], flat[f"{name}_high"]] == interval
    for label, scores in report.get("classes", {}).items():
        assert flat[f"f1:{label}"] == scores["f1"]


@pytest.mark.parametrize("offline", [False, True])
def test_classes_are_scored_by_name_or_by_id_in_batches(load, monkeypatch, offline):
    monkeypatch.setenv("HF_HUB_OFFLINE", str(int(offline)))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", offline)
    labels, (predicted, gold) = np.array(["P", "N", "NEU"]), np.random.default_rng(0).integers(0, 3, (2, 50))
    metric = load("classification", labels=labels.tolist())
    by_name = metric.compute(predictions=labels[predicted].tolist(), references=labels[gold].tolist())
    assert_same(by_name, classification_scores(labels[predicted].tolist(), labels[gold].tolist()))
    assert by_name["harmonic_f1_low"] < by_name["harmonic_f1"] < by_name["harmonic_f1_high"]
    metric.add_batch(predictions=predicted[:20], references=gold[:20])
    metric.add_batch(predictions=torch.tensor(predicted[20:]), references=torch.tensor(gold[20:]))
    assert metric.compute() == by_name


def test_label_sets_are_scored_by_name_or_as_multi_hot_vectors(load):
    labels, vectors = ["ira", "miedo"], (np.random.default_rng(0).random((2, 30, 2)) < 0.4).astype(int)
    predicted, gold = ([[labels[index] for index in np.flatnonzero(row)] for row in side] for side in vectors)
    metric = load("multi-label", labels=labels)
    by_name = metric.compute(predictions=predicted, references=gold)
    assert_same(by_name, MultiLabel(labels).scores(predicted, gold))
    assert metric.compute(predictions=vectors[0], references=vectors[1]) == by_name


def test_numbers_are_scored(load):
    predicted, gold = np.random.default_rng(0).normal(size=(2, 30)).tolist()
    scores = load("regression").compute(predictions=predicted, references=gold)
    assert_same(scores, Regression(["value"]).scores(predicted, gold))


def test_tags_are_scored_as_whole_entities_or_word_by_word(load):
    gold = [["B-PER", "I-PER", "O", "B-PER"], ["O", "B-PER", "O", "O"]]
    predicted = [["B-PER", "O", "O", "B-PER"], ["O", "I-PER", "O", "B-PER"]]
    words = [[{"start": i, "end": i + 1, "tag": tag} for i, tag in enumerate(tags)] for tags in gold]
    spans = [[{"start": i, "end": i + 1, "label": "PER"} for i in starts] for starts in ([0, 3], [1, 3])]
    metric = load("tagging")
    scores = metric.compute(predictions=predicted, references=gold)
    assert_same(scores, Tagging(TAGS).scores(spans, words))
    assert (scores["entity_precision"], scores["entity_recall"]) == (50, 66.6667)
    parts_of_speech = metric.compute(predictions=[["ADJ", "ADJ", "ADJ"]], references=[["ADJ", "ADJ", "NOUN"]])
    assert (parts_of_speech["accuracy"], parts_of_speech["f1:ADJ"]) == (66.6667, 80)


def test_rouge_keeps_spanish_letters(load):
    predicted, gold = ["sí", "la canción\nEs nueva"], ["sé", "Es nueva\nla emoción"]
    scores = load("rouge").compute(predictions=predicted, references=gold)
    assert_same(scores, SummaryScores(*([t.split("\n") for t in s] for s in (predicted, gold)), gold, "es").report())
    assert scores["rouge1"] == 37.5
    assert load("rouge", language="en").compute(predictions=["sí"], references=["sé"])["rouge1"] == 100


@pytest.mark.parametrize(
    ("name", "options", "predictions", "references", "cause"),
    [
        ("classification", {}, [0.7], [1], "not a label id"),
        ("classification", {"labels": ["N", "P"]}, [2], [1], "has no name"),
        ("multi-label", {}, [[0, 2]], [[0, 1]], "multi-hot"),
        ("multi-label", {}, [[1]], [[0, 1]], "multi-hot"),
        ("tagging", {}, [[0, 1]], [[0, 1]], "labels="),
        ("tagging", {}, [["O"]], [["O", "O"]], "1 predicted tags for 2"),
        ("clasification", {}, [], [], "Did you mean 'classification'"),
    ],
)
def test_inputs_that_would_give_a_wrong_score_are_refused(load, name, options, predictions, references, cause):
    with pytest.raises(UserError, match=cause):
        load(name, **options).compute(predictions=predictions, references=references)


def examples(labels):
    inputs = torch.randint(3, 12, (len(labels), 4), generator=torch.Generator().manual_seed(0))
    return [{"input_ids": ids, "labels": label} for ids, label in zip(inputs, labels, strict=True)]


def arguments(folder):
    return {"output_dir": folder, "use_cpu": True, "report_to": [], "disable_tqdm": True}


@pytest.mark.parametrize(
    ("name", "names", "labels", "metric_name", "decode"),
    [
        ("classification", [*"abc"], [0, 1, 2, 1], "macro_f1", lambda logits: logits.argmax(-1)),
        ("multi-label", [*"ab"], [[1.0, 0.0], [1.0, 1.0], [0.0, 0.0]], "micro_f1", lambda logits: 1 * (logits > 0)),
        ("regression", ["value"], [0.5, -1.0, 2.0], "pearson", lambda logits: logits[:, 0]),
        ("tagging", TAGS, [[-100, 1, 2, 0], [-100, 0, 1, -100]], "accuracy", lambda logits: logits.argmax(-1)),
    ],
    ids=["classification", "multi-label", "regression", "tagging"],
)
def test_a_trainer_logs_the_scores_and_selects_by_them(load, tmp_path, name, names, labels, metric_name, decode):
    import transformers

    head = "BertForTokenClassification" if name == "tagging" else "BertForSequenceClassification"
    torch.manual_seed(0)
    model = getattr(transformers, head)(transformers.BertConfig(**TINY, num_labels=len(names), initializer_range=1.0))
    schedule = {"max_steps": 1, "eval_strategy": "steps", "eval_steps": 1, "save_steps": 1, "save_only_model": True}
    settings = transformers.TrainingArguments(**arguments(tmp_path), **schedule, metric_for_best_model=metric_name)
    metric, data = load(name, labels=names), examples(labels * 4)
    trainer = transformers.Trainer(
        model, settings, train_dataset=data, eval_dataset=data, compute_metrics=metric.compute_metrics
    )
    trainer.train()
    expected = metric.compute(predictions=decode(trainer.predict(data).predictions), references=labels * 4)
    logged = next(entry for entry in trainer.state.log_history if "eval_loss" in entry)
    assert {key: logged[f"eval_{key}"] for key in expected} == expected
    assert trainer.state.best_metric == expected[metric_name] != 0


def test_a_seq2seq_trainer_scores_what_it_generates(load, tmp_path):
    import transformers
    from tokenizers import Tokenizer, models

    words = ["<s>", "<pad>", "</s>", *(f"año{number}" for number in range(9))]
    backend = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "<pad>"))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", pad_token="<pad>", eos_token="</s>"
    )
    torch.manual_seed(0)
    sizes = {f"{side}_{key}": 1 for side in ("encoder", "decoder") for key in ("layers", "attention_heads", "ffn_dim")}
    model = transformers.BartForConditionalGeneration(transformers.BartConfig(vocab_size=12, d_model=8, **sizes))
    model.final_logits_bias[0, 3] = 100  # It always writes año0.
    settings = transformers.Seq2SeqTrainingArguments(
        **arguments(tmp_path), predict_with_generate=True, generation_max_length=4
    )
    metric = load("rouge", tokenizer=tokenizer)
    trainer = transformers.Seq2SeqTrainer(model, settings, compute_metrics=metric.compute_metrics)
    scores = trainer.evaluate(examples([[3, 3, 2, -100], [3, 4, 2, -100]]))
    assert (scores["eval_rouge1"], scores["eval_rouge2"]) == (75, 50)
    with pytest.raises(UserError, match="predict_with_generate"):
        metric.compute_metrics(SimpleNamespace(predictions=np.zeros((2, 4, 12)), label_ids=np.zeros((2, 4))))


def test_asking_for_a_path_imports_nothing_heavy():
    code = "import sys, tuitbert; tuitbert.metric_path('rouge'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert "tuitbert.scoring.evaluate_modules" in modules
    assert {"evaluate", "datasets", "numpy"}.isdisjoint(modules)
