"""A new method is a settings class, an estimator, and a row in the table. A new stored format is one more row."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import tuitbert
from support import Project, run_recipe
from tuitbert.core.files import write_json
from tuitbert.finetune.classify.settings import METHODS, ClassifySettings, Method
from tuitbert.finetune.classify.training import Estimator
from tuitbert.inference.classifier import Classifier
from tuitbert.inference.formats import CONFIG, FORMATS, Format, config_of
from tuitbert.tasks import SINGLE_LABEL, task_from_config


class KeywordSettings(ClassifySettings):
    keyword: str = "no"


class KeywordMethod(Estimator, Classifier):
    """Predicts the label distribution of the training texts with the keyword, or of those without it."""

    reads_context = False

    def fit(self, train, dev):
        self.task, self.keyword = train.task, self.settings.keyword
        counts = np.ones((2, len(train.labels)))
        np.add.at(counts, (self.has_keyword(train.texts), train.targets), 1)
        self.table = np.log(counts)
        return {"texts_with_keyword": sum(self.has_keyword(train.texts))}

    def has_keyword(self, texts):
        return [int(self.keyword in text) for text in texts]

    def logits(self, texts, contexts=None):
        return self.table[self.has_keyword(getattr(texts, "texts", texts))]

    def save(self, adjustment):
        config = {"model_type": "keyword", "labels": self.labels, "keyword": self.keyword}
        write_json(self.folder / CONFIG, config | {"table": adjustment(self.table).tolist()})

    @classmethod
    def load(cls, folder, device):
        config, model = config_of(folder), cls(None, None, folder)
        model.task, model.keyword, model.table = task_from_config(config), config["keyword"], np.array(config["table"])
        return model


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(sys.modules, "keywords", SimpleNamespace(KeywordMethod=KeywordMethod))
    monkeypatch.setitem(METHODS, "keyword", Method(KeywordSettings, "keywords:KeywordMethod", (SINGLE_LABEL,)))
    monkeypatch.setitem(FORMATS, "keyword", Format("classifier", "keywords:KeywordMethod.load"))


def project_with(folder, task=SINGLE_LABEL, **models):
    rows = "".join(f"texto{row} {('mango', 'pera')[row % 2]},{row % 2}\n" for row in range(60))
    (folder / "fruit.csv").write_text(f"text,label\n{rows}")
    data = {"kind": "dataset", "task": task, "train": "fruit.csv"}
    stages = {name: {"kind": "classify", "data": "fruit", "method": "keyword"} | each for name, each in models.items()}
    return Project(folder).write(fruit=data, **stages)


def test_it_is_trained_cross_validated_searched_and_loaded_like_any_other(tmp_path):
    search = {"search": {"method": ["keyword", "tfidf"]}, "folds": 3, "calibrate": True}
    project = project_with(tmp_path, right={"keyword": "mango"}, wrong={}, searched={"keyword": "pera", **search})
    run_recipe(project)
    assert project.metrics("right")["dev"]["all"]["accuracy"] == 100 > 60 > project.metrics("wrong")["dev_score"]
    assert project.metrics("searched")["cross_validation"]["accuracy"] == 100
    assert project.metrics("searched")["texts_with_keyword"] == 30
    assert [each.label for each in tuitbert.load(project.path("right")).predict(["un mango", "otra"])] == ["0", "1"]
    assert not {"lr", "cost"} & project.store.resolve("right").record["settings"].keys()


@pytest.mark.parametrize(
    ("task", "keys", "message"),
    [
        (SINGLE_LABEL, {"cost": 1}, "cost applies to tfidf, and the method is keyword"),
        (SINGLE_LABEL, {"method": "tfidf", "keyword": "pera"}, "keyword applies to keyword, and the method is tfidf"),
        (SINGLE_LABEL, {"seeds": 2}, "seeds applies to encoder"),
        (SINGLE_LABEL, {"keywrod": "pera"}, "Did you mean 'keyword'"),
        (SINGLE_LABEL, {"method": "keywrod"}, "model.method: should be 'encoder'"),
        ("regression", {}, "keyword cannot do the dataset's task"),
    ],
)
def test_its_keys_and_abilities_are_checked_before_any_work(tmp_path, task, keys, message):
    with pytest.raises(tuitbert.UserError, match=message):
        run_recipe(project_with(tmp_path, task, model=keys))
    assert not (tmp_path / "artifacts/model").exists()
