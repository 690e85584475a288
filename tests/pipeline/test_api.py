import re

import numpy as np
import pandas
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import tuitbert
from support import DATA_STAGES, DEMO, ROOT, Project, in_this_process

DEV = DEMO / "sentiment-dev.tsv"
TEXTS = ["qué buen día 😍", "", "no me gusta nada de nada @ana"]


def test_run_builds_reuses_and_overrides(tmp_path, monkeypatch):
    monkeypatch.setattr("tuitbert.pipeline.run.runner.launch", in_this_process)
    project = Project(tmp_path).write(labelled=DATA_STAGES["labelled"], other=DATA_STAGES["labelled"])
    arguments, store = (tmp_path / "recipe.yaml", "labelled"), project.store.root
    first = tuitbert.run(*arguments, store=store)
    assert first == tuitbert.run(*arguments, store=store)
    assert first == {"labelled": tuitbert.Result("labelled@v1", project.path("labelled"), project.metrics("labelled"))}
    changed = tuitbert.run(
        *arguments, overrides={"labelled.dev": [], "labelled.dev_share": np.float32(0.5)}, store=store
    )
    assert changed["labelled"].metrics["dev"] != first["labelled"].metrics["dev"]
    with pytest.raises(tuitbert.UserError, match="dev_shar"):
        tuitbert.run(*arguments, overrides={"labelled.dev_shar": 0.5}, store=store)


def test_embeddings_are_the_stock_models_mean_states(built):
    stock, tokenizer = (each.from_pretrained(built.path("encoder")) for each in (AutoModel, AutoTokenizer))
    with torch.no_grad():
        expected = [stock(**tokenizer(text, return_tensors="pt"))[0][0].mean(dim=0) for text in TEXTS]
    np.testing.assert_allclose(tuitbert.load("encoder", store=built.store.root).embed(TEXTS), expected, atol=1e-5)


def test_any_iterable_of_texts_and_clear_mistakes(built):
    model = tuitbert.load("classifier", store=built.store.root)
    assert [each.label for each in model.predict(iter(TEXTS))] == [model.predict(text)[0].label for text in TEXTS]
    assert model.predict(pandas.Series(TEXTS)) == model.predict(np.array(TEXTS)) == model.predict(TEXTS)
    assert (model.labels, model.predict([]), model.embed([]).shape) == (["N", "NEU", "P"], [], (0, 34))
    assert model.predict("roto \ud83d") == model.predict("roto")
    assert tuitbert.load("lead").summarize("Uno va. Dos van.", k=1) == [tuitbert.Summary("Uno va.", ["Uno va."])]
    with pytest.raises(tuitbert.UserError, match="Item 1 is nan"):
        model.predict(["hola", float("nan")])
    with pytest.raises(tuitbert.UserError, match="not a summarizer"):
        model.summarize("hola")


def test_a_model_that_reads_contexts_refuses_texts_without(built):
    model = tuitbert.load("classifier", store=built.store.root)
    model._handle.classifier.reads_context = True
    with pytest.raises(tuitbert.UserError, match="these have none"):
        model.predict(TEXTS)
    assert len(model.predict(TEXTS, [""] * 3)) == 3


def test_a_model_or_a_result_knows_its_store_and_a_model_is_loaded_once(project, tmp_path, monkeypatch, capsys):
    result = tuitbert.run(project.folder / "recipe.yaml", store=project.store.root)["classifier"]
    model, long = tuitbert.load(result), tmp_path / "long.txt"
    long.write_text("hola " * 99)
    expected = tuitbert.predict(result.path, str(long))
    assert tuitbert.predict(result, [long]) == tuitbert.predict(model, long) == expected
    assert repr(expected[0]).startswith("Prediction(label=") and "None" not in repr(expected[0])
    monkeypatch.delattr("tuitbert.inference.loading.load_classifier")
    capsys.readouterr()
    assert tuitbert.predict(model, long) == expected
    assert "judged by their start: 1." in capsys.readouterr().err


def test_every_public_name_resolves_and_has_a_docstring():
    assert set(tuitbert.__all__) <= set(dir(tuitbert))
    for name in tuitbert.__all__:
        assert getattr(tuitbert, name).__name__ == name
        assert not getattr(tuitbert, name).__doc__.startswith(f"{name}(")  # which is a dataclass's default


def test_the_page_names_everything_that_is_public():
    page = (ROOT / "docs/python.md").read_text()
    public = [*tuitbert.__all__, *(name for name in vars(tuitbert.Model) if not name.startswith("_"))]
    assert [name for name in public if not re.search(rf"[`.]{name}\b", page)] == []


@pytest.mark.parametrize(
    "mistake",
    [
        lambda model: model.predict(pandas.DataFrame({"text": TEXTS})),
        lambda model: model.embed({"text": TEXTS}),
        lambda model: model.predict(float("nan")),
        lambda model: model.predict(None),
        lambda model: model.predict(ROOT),
        lambda model: model.predict(TEXTS, contexts=3),
        *(lambda _, k=k: tuitbert.load("lead").summarize("Uno va.", k) for k in ("2", 2.0, 1.5)),
        *(lambda _, device=device: tuitbert.load("lead", device=device) for device in ("gpu", "cuda:99")),
        lambda _: tuitbert.load(None),
        lambda _: tuitbert.run({"stages": {}}),
        lambda _: tuitbert.run("demo", ["demo-vocab"]),
        lambda _: tuitbert.run("demo", overrides=["seed=1"]),
        lambda _: tuitbert.run("demo", overrides={"seed": object()}),
        lambda _: tuitbert.run("demo", stop_after=0),
        lambda model: tuitbert.predict(model, "qué buen día"),
        lambda model: tuitbert.predict(model, []),
        lambda model: tuitbert.predict(model, pandas.DataFrame({"opinión": TEXTS})),
        lambda model: tuitbert.predict(model, {"text": TEXTS}),
        lambda _: tuitbert.summarize(str(DEV), None),
        lambda model: tuitbert.predict(model, DEV, format="csv"),
        lambda model: tuitbert.predict(model, DEV, output=3),
        lambda model: tuitbert.predict(model, DEV, colums={"text": "texto"}),
        lambda model: tuitbert.predict(model, DEV, format=["csv"], output="out.csv"),
        lambda model: tuitbert.predict(model, DEV, keep=3),
        lambda model: tuitbert.predict(model, DEV, encoding=1252.0),
        lambda model: tuitbert.score(model, DEV, gold=pandas.DataFrame({"label": TEXTS})),
        lambda model: tuitbert.shares(model, DEV, labelled=pandas.DataFrame({"text": TEXTS})),
        lambda model: tuitbert.shares(model, DEV, by=["month"]),
        lambda model: tuitbert.publish(model, "lab/a", license=None, dry_run=True),
        lambda model: tuitbert.predict(model, DEV, columns={"texto": "text"}),
        lambda _: tuitbert.summarize("lead", DEV, language="fr"),
        lambda model: tuitbert.compare(model, split="train"),
        lambda _: tuitbert.compare(),
    ],
)
def test_a_mistake_is_a_user_error(built, mistake):
    with pytest.raises(tuitbert.UserError):
        mistake(tuitbert.load("classifier", store=built.store.root))
