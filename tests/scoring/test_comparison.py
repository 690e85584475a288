import csv
import io

import pytest

from support import CLASSIFIER, merged, trained
from tuitbert.core.markup import latex_table
from tuitbert.pipeline.commands.compare import compare


def test_compare_agrees_with_the_manifest_whether_it_reads_or_predicts(built, tmp_path, capsys):
    linear = trained(tmp_path, built, "classify", method="tfidf")
    models, metrics = [str(linear), "classifier", str(built.path("classifier"))], built.metrics("classifier")
    compare(models, style="csv", store=built.store.root)
    svm, stored, folder, baseline, majority = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert float(stored["mean"]) == float(folder["mean"]) == metrics["dev"]["all"]["macro_f1"]
    assert float(svm["mean"]) == float(baseline["mean"]) == metrics["baselines"]["tfidf"]["dev"]["all"]["macro_f1"]
    assert (svm["p"], float(baseline["p"])) == ("", 1) and float(majority["p"]) < 0.01
    compare(["classifier"], metric="f1:NEU", store=built.store.root)
    assert f"| classifier@v1 | {metrics['dev']['all']['classes']['NEU']['f1']:.1f} |" in capsys.readouterr().out


def test_the_table_has_the_mean_over_seeds(project):
    project.write(seeded=merged(CLASSIFIER, seeds=2, epochs=7)).run()
    row = next(csv.DictReader(io.StringIO(project("compare", "seeded", "--format", "csv").stdout)))
    spread = project.metrics("seeded")["seeds"]["dev"]["all"]
    assert [float(row[key]) for key in ("mean", "seeds_std")] == pytest.approx(
        [spread["mean"], spread["std"]], abs=1e-3
    )
    assert spread["mean"] < project.metrics("seeded")["dev"]["all"]["macro_f1"]


def test_names_stay_text_in_latex():
    assert r"a\_b \& \textbackslash{}input\{x\} & 5\% $\pm$ 1 \\" in latex_table(
        [["", ""], [r"a_b & \input{x}", "5% ± 1"]]
    )
