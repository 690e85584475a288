"""Knowledge distillation: a student learns a teacher's probabilities on a corpus."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from support import DEMO, context_in, run_stage, trained
from tuitbert.core.arrow import ArrowShards
from tuitbert.core.errors import Stopped, UserError
from tuitbert.finetune.classify import distillation, stage
from tuitbert.finetune.classify.settings import ClassifySettings
from tuitbert.inference.loading import load_classifier
from tuitbert.inference.tfidf import TfidfClassifier


@pytest.fixture(scope="module")
def teaching(built, tmp_path_factory):
    teacher = trained(tmp_path_factory.mktemp("teacher"), built, "classify", method="tfidf")
    return {"teacher": str(teacher), "corpus": str(built.path("tweets"))}


@pytest.fixture(scope="module")
def tweets(teaching):
    return [text for batch in ArrowShards(teaching["corpus"]).batches() for text in batch["text"].to_pylist()]


@pytest.fixture
def block_sizes(monkeypatch):
    """The sizes of the blocks that the teacher is given."""
    sizes, real = [], distillation._teacher_probabilities

    def counting(teacher, *others):
        teacher.logits = lambda texts: sizes.append(len(texts)) or TfidfClassifier.logits(teacher, texts)
        return real(teacher, *others)

    monkeypatch.setattr(distillation, "BLOCK", 100)
    monkeypatch.setattr(distillation, "_teacher_probabilities", counting)
    return sizes


def probabilities(folder, texts):
    return np.array([list(scores.values()) for scores in load_classifier(Path(folder)).scores(texts)])


def test_a_student_takes_on_the_probabilities_of_its_teacher(built, teaching, tweets, tmp_path):
    tuning = {"encoder": str(built.path("encoder")), "lr": 0.003, "epochs": 3, "batch_size": 32, "dropout": 0}
    alone = trained(tmp_path / "alone", built, "classify", **tuning)
    taught = trained(tmp_path / "taught", built, "classify", **tuning, **teaching, teacher_weight=4)
    teacher = probabilities(teaching["teacher"], tweets)
    before, after = (np.abs(probabilities(each, tweets) - teacher).mean() for each in (alone, taught))
    assert after < 0.7 * before


def test_probabilities_are_computed_once_for_every_student_and_survive_a_stop(built, teaching, block_sizes, tmp_path):
    def learn(name, signalled=False, **options):
        settings = ClassifySettings(data=str(built.path("labelled")), method="tfidf", **teaching, **options)
        return stage.run(settings, replace(context_in(tmp_path / name), cache=tmp_path / "cache", signalled=signalled))

    with pytest.raises(Stopped, match="answers so far are saved"):
        learn("stopped", signalled=True, teacher_examples=200)
    assert block_sizes == [100]
    assert learn("first", teacher_examples=200)["teacher"] == {"tweets": 200}
    assert block_sizes == [100, 100]
    learn("larger", teacher_examples=250, cost=1.0)
    assert block_sizes == [100, 100, 50]


def test_labels_are_matched_by_name(built, teaching, tweets, tmp_path):
    teacher = load_classifier(Path(teaching["teacher"]))
    labels, answers = teacher.labels, teacher.predict(tweets)
    rotated = dict(zip(labels, np.roll(labels, 1).tolist(), strict=True))
    student = trained(tmp_path, built, "classify", method="tfidf", cost=1.0, **teaching, teacher_labels=rotated)
    assert np.mean(np.array(load_classifier(student).predict(tweets)) == list(map(rotated.get, answers))) > 0.9
    with pytest.raises(UserError, match="under teacher_labels"):
        run_stage(tmp_path, built, "classify", method="tfidf", **teaching, teacher_labels={labels[0]: "other"})


def test_the_texts_of_dev_are_not_taught(built, teaching, tmp_path):
    corpus = trained(
        tmp_path / "corpus", built, "corpus", files=[str(DEMO / "sentiment-dev.tsv"), str(DEMO / "tweets.jsonl")]
    )
    metrics = run_stage(tmp_path, built, "classify", method="tfidf", **teaching | {"corpus": str(corpus)})
    assert len(ArrowShards(corpus)) > len(ArrowShards(teaching["corpus"])) >= metrics["teacher"]["tweets"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"teacher": "big"}, "teacher needs corpus"),
        ({"corpus": "tweets"}, "corpus only applies with teacher"),
        ({"teacher": "big", "corpus": "tweets", "folds": 3}, "remove folds"),
    ],
)
def test_a_teacher_is_checked_before_any_work(options, cause):
    with pytest.raises(ValidationError, match=cause):
        ClassifySettings(data="labelled", encoder="encoder", **options)
