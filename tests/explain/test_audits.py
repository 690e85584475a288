import random
import shutil

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from support import CLASSIFIER, Project, context_in, run_recipe
from tuitbert.core.errors import UserError
from tuitbert.core.files import write_json
from tuitbert.explain import stage
from tuitbert.explain.audits.base import AuditContext
from tuitbert.explain.audits.pruning import magnitude_masks, random_masks
from tuitbert.explain.audits.similarity import pwcca
from tuitbert.explain.settings import ExplainSettings
from tuitbert.finetune.classify.settings import ClassifySettings
from tuitbert.pipeline.report.page import render
from tuitbert.tokenizer.serialization import load_tokenizer

AUDITED = {"kind": "explain", "classifier": "signed", "data": "rows", "head_sets": 0, "ablation_rows": 4}


@pytest.fixture(scope="module")
def audited(built, tmp_path_factory):
    """Each of eight authors opens with a word of their own and keeps to one label, which nothing else tells."""
    project, chance = Project(shutil.copytree(built.folder, tmp_path_factory.mktemp("audits") / "p")), random.Random(0)
    words = sorted(word for word in load_tokenizer(built.path("vocab")).get_vocab() if word.isalpha() and word[2:])
    for variant, count in (("a", 104), ("b", 96)):
        rows = [
            f"{' '.join([words[n % 8], *chance.sample(words[8:68], 4)])},{'NP'[n % 2]},u{n % 8}\n" for n in range(count)
        ]
        for name, part in (("train", rows[24:]), ("dev", rows[:24])):  # a drawn dev split would keep the authors apart
            (project.folder / f"{name}-{variant}.csv").write_text("".join(["text,label,author\n", *part]), "utf-8")
    audits = {"audits": ["triggers", "authors", "likeness", "pruning"], "start": "encoder", "compare_with": "signed"}
    run_recipe(
        project.write(
            rows={
                "kind": "dataset",
                **{name: {each: f"{name}-{each}.csv" for each in "ab"} for name in ("train", "dev")},
            },
            signed=CLASSIFIER | {"data": "rows", "epochs": 6, "lr": 0.003, "batch_size": 20, "dropout": 0.0},
            why=AUDITED | audits | {"pruning_rounds": 1, "trigger_words": 2},
        )
    )
    return project, project.metrics("why")["audits"], {"N": words[0:8:2], "P": words[1:8:2]}


def test_the_triggers_are_the_planted_words(audited):
    _, audits, signatures = audited
    assert audits["triggers"].keys() == signatures.keys()
    for label, found in audits["triggers"].items():
        assert {next(iter(found["words"])), *found["trigger"].split()} <= set(signatures[label])
        assert found["flipped"] > max(90, found["random_word"] + 30)


def test_a_score_that_is_owed_to_the_authors_falls_when_they_are_kept_apart(audited):
    found = audited[1]["authors"]
    assert (found["groups"], found["rows"]) == (8, 200)
    assert found["mixed"]["macro_f1"] > 90 > 70 > found["apart"]["macro_f1"] and found["p_value"] < 0.01


def test_a_model_is_wholly_like_itself_and_variants_of_one_source_are_above_chance(audited):
    models, variants = (audited[1]["likeness"][name] for name in ("models", "variants"))
    assert models["by_layer"] == [100] * 3 and models["words"] == 68
    assert variants["names"] == ["a", "b"] and variants["by_layer"][0] > variants["chance"] + 20


def test_likeness_ignores_a_change_of_basis_and_sees_what_is_lost():
    generator = np.random.default_rng(0)
    states, noise = generator.normal(size=(2, 2000, 6))
    assert pwcca(states, states @ generator.normal(size=(6, 6)) + 3) == 100
    assert pwcca(states, np.hstack([states[:, :3], noise[:, :3]])) == pytest.approx(50, abs=4)
    states[:, :3] *= 10
    assert pwcca(states, np.hstack([states[:, :3], noise[:, :3]])) > 80


def test_pruned_weights_stay_zero_and_every_mask_is_tried_on_both_variants(audited):
    whole, half = audited[1]["pruning"]["rounds"]
    assert (whole["kept"], half["kept"]) == (100, 50)
    assert {variant: list(ways) for variant, ways in half["macro_f1"].items()} == {
        v: ["ticket", "random"] for v in "ab"
    }


def test_a_mask_keeps_the_larger_half_of_what_is_left():
    masks = magnitude_masks({"w": torch.tensor([[0, -5.0, 1, 0], [0, 4, -2, 0]])})
    assert masks["w"].tolist() == [[0, 1, 0, 0], [0, 1, 0, 0]]
    assert random_masks(masks, 0)["w"].sum() == 2 and not random_masks(masks, 0)["w"].equal(masks["w"])


def test_the_report_shows_each_audit(audited):
    project, audits, _ = audited
    page = render(project.store)
    for shown in (audits["triggers"]["P"]["trigger"], "Each author kept apart", "a and b", "Macro-F1 on b"):
        assert shown in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"audits": "pruning", "start": "classifier"}, "not the encoder that"),
        ({"audits": "authors", "start": "encoder", "group_by": "topic"}, "has no topic"),
        ({"audits": "likeness", "variants": ["a", "c"]}, "no variant 'c'"),
        ({"audits": "likeness", "variants": ["a"]}, "two variants"),
        ({"audits": "pruning"}, "needs start"),
        ({"trigger_words": 1}, "only applies when audits has triggers"),
    ],
)
def test_mistakes_are_met_before_any_work(audited, tmp_path, options, message):
    inputs = {"classifier": "signed", "data": "rows"} | {key: options[key] for key in options.keys() & {"start"}}
    values = options | {key: str(audited[0].path(name)) for key, name in inputs.items()}
    with pytest.raises((UserError, ValidationError), match=message):
        stage.run(ExplainSettings(**values), context_in(tmp_path))
    assert not list(tmp_path.glob("output/*"))


@pytest.mark.parametrize(
    ("keys", "trial", "dropout"),
    [({}, {}, 0.5), ({"dropout": 0.2}, {}, 0.2), ({}, {"dropout": 0.1}, 0.1), ({"method": "te"}, {}, 0.5)],
)
def test_a_method_that_a_search_chose_is_trained_again_with_its_own_defaults(tmp_path, keys, trial, dropout):
    stored = ClassifySettings(data="d", encoder="e", vectors="v", search={"method": ["encoder", "lstm"]}, **keys)
    metrics, inputs = {"search": {"chosen": {"method": "lstm"} | trial}}, {"vectors": [{"fingerprint": "f"}]}
    manifest = {"kind": "classify", "settings": stored.model_dump(mode="json"), "metrics": metrics, "inputs": inputs}
    write_json(tmp_path / "manifest.json", manifest)
    settings = ExplainSettings(classifier=str(tmp_path), data="d", audits="pruning", start="v")
    again = AuditContext(None, [], settings, None).retraining_settings()
    assert again == stored.changed(method="lstm", **trial)
    assert (again.dropout, again.pooling) == (dropout, "max")
