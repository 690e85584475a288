import csv
import io

import pytest

import tuitbert
from support import CLASSIFIER, merged, run_recipe, trained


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


def test_names_stay_text_in_latex_and_in_a_spreadsheet():
    table = tuitbert.SuiteComparison({r"a_b & \input{x}": {"5% ± 1": 1.0}, "=1+1": {"5% ± 1": None}})
    assert r"Encoder & 5\% $\pm$ 1 \\" in table.to_latex()
    assert r"a\_b \& \textbackslash{}input\{x\} & 1.0 \\" in table.to_latex()
    assert table.to_csv().endswith("\n./=1+1,\n")
