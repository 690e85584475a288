import csv
import io

import pytest
from scipy.stats import ttest_ind

import tuitbert
from support import CLASSIFIER, merged, run_recipe, trained
from tuitbert.pipeline.api import suite_comparison
from tuitbert.pipeline.api.suite_comparison import Cell, SuiteEntry, compare_on_suite


def test_compare_agrees_with_the_manifest_whether_it_reads_or_predicts(built, tmp_path):
    linear, metrics = trained(tmp_path, built, "classify", method="tfidf"), built.metrics("classifier")
    table = tuitbert.compare([linear, "classifier", built.path("classifier")], store=built.store.root)
    svm, stored, folder, baseline, majority = csv.DictReader(io.StringIO(table.to_csv()))
    assert float(stored["mean"]) == float(folder["mean"]) == metrics["dev"]["all"]["macro_f1"]
    assert float(svm["mean"]) == float(baseline["mean"]) == metrics["baselines"]["tfidf"]["dev"]["all"]["macro_f1"]
    assert (svm["p"], float(baseline["p"])) == ("", 1) and float(majority["p"]) < 0.01
    table = tuitbert.compare(tuitbert.load("classifier", store=built.store.root), metric="f1:NEU")
    assert f"| classifier@v1 | {metrics['dev']['all']['classes']['NEU']['f1']:.1f} |" in table.to_markdown()


def test_the_table_has_the_mean_over_seeds(project):
    run_recipe(project.write(seeded=merged(CLASSIFIER, seeds=2, epochs=2, pooling="mean", lr=0.003)))
    table, metrics = tuitbert.compare("seeded", store=project.store.root), project.metrics("seeded")
    row, spread = next(csv.DictReader(io.StringIO(table.to_csv()))), metrics["seeds"]["dev"]["all"]
    assert [float(row["mean"]), float(row["seeds_std"])] == pytest.approx([spread["mean"], spread["std"]], abs=1e-3)
    assert spread["mean"] < metrics["dev"]["all"]["macro_f1"]
    assert f"{spread['mean']:.1f} ± {spread['std']:.1f}" in table.to_markdown()

    # Against a model with one seed, a suite's test is that of one task.
    models = {name: project.store.resolve(name) for name in ("classifier", "seeded")}
    suite = compare_on_suite([SuiteEntry(name, "task", model) for name, model in models.items()], None)
    paired = tuitbert.compare(*models, store=project.store.root)
    column = "task (macro-F1)"
    assert list(suite.seeds["seeded"][column].values()) == spread["macro_f1"]
    assert suite.p_values["seeded"][column] <= paired.rows[1].p_value <= 3 * suite.p_values["seeded"][column]  # Holm's
    worst = list(csv.DictReader(io.StringIO(paired.to_csv())))[-1]
    assert float(worst["difference"]) == round(paired.rows[-1].mean - paired.rows[0].mean, 4) < 0
    assert f"$-${-float(worst['difference']):.1f}" in paired.to_latex()


def test_a_difference_must_hold_over_both_the_texts_and_the_seeds(monkeypatch):
    monkeypatch.setattr(suite_comparison, "_p_over_texts", lambda *_: 0.001)
    seeds = {"first": [50, 52, 51], "lucky": [46, 62, 57], "steady": [60, 61, 60.5]}
    rows = {name: {"task": Cell(None, "", "", dict(enumerate(each)))} for name, each in seeds.items()}
    found = suite_comparison._p_values(rows)
    assert found["lucky"]["task"] == pytest.approx(ttest_ind(seeds["first"], seeds["lucky"], equal_var=False).pvalue)
    assert found["steady"]["task"] == pytest.approx(0.002)


def test_the_papers_table_has_spreads_marks_and_bold():
    seeds = {"a": {"x": {0: 50, 1: 52}, "y": {0: 70, 1: 70}}, "b": {"x": {0: 60, 1: 64}, "y": {0: 68, 1: 66}}}
    scores = {"a": {"x": 51, "y": 70, "Mean": 60.5}, "b": {"x": 62, "y": 67, "Mean": 64.5}}
    table = tuitbert.SuiteComparison(scores, seeds, {"b": {"x": 0.01, "y": 0.2}})
    assert "| a | 51.0 ± 1.4 | **70.0 ± 0.0** | 60.5 ± 0.7 |" in table.to_markdown()
    assert "| b | **62.0 ± 2.8†** | 67.0 ± 1.4 | **64.5 ± 0.7** |" in table.to_markdown()
    assert r"b & \textbf{62.0 $\pm$ 2.8$^\dagger$} &" in table.to_latex() and "over 2 seeds" in table.to_latex()


def test_names_stay_text_in_latex_and_in_a_spreadsheet():
    table = tuitbert.SuiteComparison({r"a_b & \input{x}": {"5% ± 1": 1.0}, "=1+1": {"5% ± 1": None}})
    assert r"Encoder & 5\% $\pm$ 1 \\" in table.to_latex()
    assert r"a\_b \& \textbackslash{}input\{x\} & 1.0 \\" in table.to_latex()
    assert table.to_csv().endswith("\n./=1+1,\n")
