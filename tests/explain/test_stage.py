import csv
import random
from itertools import combinations

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from support import DEMO, context_in, json_lines, trained
from tuitbert.core.errors import UserError
from tuitbert.core.files import files_under, read_json
from tuitbert.explain import stage
from tuitbert.explain.attribution import explain_text
from tuitbert.explain.settings import ExplainSettings
from tuitbert.inference.loading import load_classifier

CUE, CARRIER = "mango", 5
FILLERS = ["de", "la", "que", "el", "en", "un", "por", "con", "para", "hoy", "casa", "día", "calle", "agua", "tarde"]


@pytest.fixture(scope="module")
def planted(built, tmp_path_factory):
    """Texts whose label is whether they hold the cue, and classifiers trained on them."""
    folder, generator = tmp_path_factory.mktemp("planted"), random.Random(0)
    rows = []
    for number in range(240):
        words = generator.sample(FILLERS, 8)
        if number % 2:
            words[generator.randrange(8)] = CUE
        rows.append(f"{number}\t{' '.join(words)}\t{'yes' if number % 2 else 'no'}\n")
    (folder / "train.tsv").write_text("".join(rows[:180]), "utf-8")
    (folder / "dev.tsv").write_text("".join(rows[180:]), "utf-8")
    table = (f"{word} {' '.join(str(generator.gauss(0, 1)) for _ in range(16))}\n" for word in [*FILLERS, CUE])
    (folder / "vectors.txt").write_text("".join(table), "utf-8")
    (folder / "cue.txt").write_text(CUE)

    splits = {split: [str(folder / f"{split}.tsv")] for split in ("train", "dev")}
    data = str(trained(folder / "data", built, "dataset", **splits))
    words = str(trained(folder / "vectors", built, "vectors", corpus=None, file=str(folder / "vectors.txt")))
    methods = {
        "encoder": {"encoder": str(built.path("encoder")), "epochs": 8, "lr": 0.003},
        "te": {"vectors": words, "epochs": 5, "lr": 0.003, "dropout": 0.0},
        "dan": {"vectors": words, "epochs": 1},
        "tfidf": {},
    }
    models = {
        method: trained(folder / method, built, "classify", data=data, method=method, **options)
        for method, options in methods.items()
    }
    return models | {"data": data, "vectors": words, "cue": str(folder / "cue.txt")}


def explained(folder, classifier, data, **options):
    metrics = stage.run(ExplainSettings(classifier=str(classifier), data=str(data), **options), context_in(folder))
    return metrics, read_json(folder / "output/heads.json"), json_lines((folder / "output/texts.jsonl").read_text())


@pytest.mark.parametrize("method", ["encoder", "te"])
def test_a_planted_cue_is_found(planted, tmp_path, method):
    options = {"lexicons": {"positive": planted["cue"]}, "ablation_rows": 12}
    metrics, heads, texts = explained(tmp_path, planted[method], planted["data"], **options)
    assert heads["intact"]["macro_f1"] == 100
    for way in ("attention", "class_attention", "gradient"):
        assert metrics["cue_words"]["yes"][way][0] == CUE
        assert metrics["faithfulness"][way]["faithful"]
    cued = [text for text in texts if text["truth"] == "yes"]
    assert len(cued) == 30
    assert sum(max(text["words"], key=lambda word: word["gradient"])["word"] == CUE for text in cued) >= 27
    keenest = max(heads["heads"].values(), key=lambda head: head["received"]["positive"] / head["received"]["other"])
    assert keenest["words"][0] == CUE
    # Two of the sixteen words pass a head's threshold.
    assert (keenest["polarity_ratio"], metrics["polarity_ratio"]["all_words"]) == (50, 100 / 16)


def test_the_only_head_that_reaches_the_prediction_carries_every_class(built, planted, tmp_path):
    # Pooled at the first token, which learns of the words through attention alone.
    options = {"data": planted["data"], "vectors": planted["vectors"], "epochs": 5, "lr": 0.003, "dropout": 0.0}
    folder = trained(tmp_path / "te", built, "classify", method="te", pooling="first", **options)
    weights = load_file(file := folder / "model.safetensors")
    by_head = weights["encoder.layers.0.out_proj.weight"].unflatten(1, (8, 64))
    by_head[:, np.arange(8) != CARRIER] = 0
    by_head[:, CARRIER] *= 8
    save_file(weights, file)
    metrics, heads, _ = explained(tmp_path / "why", folder, planted["data"], ablation_rows=16)
    assert metrics["exhaustive"]
    assert metrics["head_sets"] == 2**8 - 2
    assert metrics["class_heads"] == {"no": [f"L0H{CARRIER}"], "yes": [f"L0H{CARRIER}"]}
    assert heads["search"]["yes"]["harmful_sets"] == heads["search"]["yes"]["counts"][f"L0H{CARRIER}"] == 2**7 - 1


def test_a_larger_model_is_searched_within_the_budget(built, stock_folders, tmp_path):
    options = {"rows": 30, "ablation_rows": 15, "head_sets": 14}
    metrics, heads, texts = explained(tmp_path, stock_folders["albert"], built.path("labelled"), **options)
    assert not metrics["exhaustive"]
    assert 12 < metrics["head_sets"] <= 12 + 14
    assert (metrics["dev_rows"], metrics["rows"], metrics["ablation_rows"]) == (75, 30, 15)
    assert sorted(text["truth"] for text in texts[:15]) == ["N"] * 6 + ["NEU"] * 3 + ["P"] * 6
    for label, search in heads["search"].items():
        candidates = sorted(search["counts"])
        every_set = {"+".join(each) for size in (1, 2, 3) for each in combinations(candidates, size)}
        assert search["f1_drops"].keys() == every_set
        f1_without = {name: head["off"]["f1"][label] for name, head in heads["heads"].items()}
        assert sorted(map(f1_without.get, candidates)) == sorted(f1_without.values())[:3]


def test_the_figures_are_those_of_the_classifier_and_come_out_the_same_twice(built, tmp_path):
    inputs = built.path("classifier"), built.path("labelled")
    lexicons = {"polarity": str(DEMO / "lexicon-polarity.tsv")}
    metrics, heads, texts = explained(tmp_path / "first", *inputs, lexicons=lexicons)
    assert explained(tmp_path / "second", *inputs, lexicons=lexicons)[0] == metrics
    first, second = (files_under(tmp_path / name / "output") for name in ("first", "second"))
    assert [path.read_bytes() for path in first.values()] == [path.read_bytes() for path in second.values()]
    assert heads["intact"]["macro_f1"] == built.metrics("classifier")["dev"]["all"]["macro_f1"]

    def without_the_top_fifth(text):
        ranked = sorted(text["words"], key=lambda word: -word["gradient"])
        kept = ranked[max(1, round(len(ranked) / 5)) :]
        return " ".join(word["word"] for word in text["words"] if word in kept)

    after = load_classifier(inputs[0]).scores(list(map(without_the_top_fifth, texts)))
    drops = [text["scores"][text["label"]] - scores[text["label"]] for text, scores in zip(texts, after, strict=True)]
    assert metrics["faithfulness"]["gradient"]["drop"] == pytest.approx(100 * np.mean(drops), abs=0.01)

    with first["words.tsv"].open(encoding="utf-8") as file:
        table = {row["word"]: row for row in csv.DictReader(file, delimiter="\t")}
    assert list(table["la"]) == ["word", "occurrences", "L0H0", "L0H1", "L1H0", "L1H1"]
    assert int(table["la"]["occurrences"]) == sum(w["word"].lower() == "la" for text in texts for w in text["words"])


@pytest.mark.parametrize("method", ["dan", "tfidf", "roberta"])
def test_other_models_are_refused_and_explained_by_omission(planted, stock_folders, tmp_path, method):
    folder = (planted | stock_folders)[method]
    with pytest.raises(UserError, match="BERT, an ALBERT or te"):
        explained(tmp_path, folder, planted["data"])
    classifier = load_classifier(folder)
    found = explain_text(classifier, f"hoy {CUE} tarde")
    whole, *others = classifier.scores([f"hoy {CUE} tarde", f"{CUE} tarde", "hoy tarde", f"hoy {CUE}"])
    drops = np.array([whole[found.label] - scores[found.label] for scores in others])
    np.testing.assert_allclose(found.relevance["omission"], drops / np.abs(drops).sum(), atol=1e-4)


def test_a_dataset_with_other_labels_is_refused(built, planted, tmp_path):
    with pytest.raises(UserError, match=r"\['no', 'yes'\] are not among"):
        explained(tmp_path, built.path("classifier"), planted["data"])
