"""Publishing from a store, down to the `pipeline` call of someone who does not have tuitbert."""

import getpass
import json
import re
import shutil
import socket
import subprocess
import sys

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from safetensors.torch import load_file, save_file
from transformers import dynamic_module_utils

import tuitbert
from hub import TOKEN, Repository
from support import DEMO, ROOT, run_recipe, trained
from tuitbert import publish
from tuitbert.core.errors import Failure, UserError
from tuitbert.core.files import read_json, write_json
from tuitbert.corpus.readers import read_records
from tuitbert.pipeline.cli import app
from tuitbert.publishing import check as checking
from tuitbert.publishing.card import Card
from tuitbert.publishing.check import check_usage
from tuitbert.publishing.run_snippets import run_snippet
from tuitbert.publishing.usage import DOCUMENT, TWEET


@pytest.fixture(autouse=True)
def checked_code(monkeypatch, tmp_path_factory):
    """Run the check's snippets in this process, and record them. test_versions.py runs them in a new interpreter."""
    code = {}

    def run_here(models):
        home = tmp_path_factory.mktemp("home")
        requests = {name: checking._request(home, name, *model) for name, model in models.items()}
        code.update({name: request["code"] for name, request in requests.items()})
        return [run_snippet(request | {"without": []}) for request in requests.values()]

    monkeypatch.setattr(checking, "run_isolated", run_here)
    monkeypatch.setattr(dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path_factory.getbasetemp() / "modules"))
    monkeypatch.setattr(sys, "path", [*sys.path])  # transformers appends that cache
    return code


def printed_by_snippets(hub, folder):
    """Return what each repository's card prints, in one process that cannot import tuitbert."""
    cards = {name: repository.files()["README.md"].decode() for name, repository in hub.repositories.items()}
    snippets = [re.search(r"```python\n(.*?)```", card, re.DOTALL)[1] for card in cards.values()]
    prelude = "import json, sys; sys.modules['tuitbert'] = None; show = print; print = lambda it: show(json.dumps(it))"
    done = subprocess.run(
        [sys.executable, "-P", "-c", "\n".join([prelude, *snippets])], capture_output=True, cwd=folder
    )
    assert done.returncode == 0, done.stderr.decode()
    return dict(zip(cards, map(json.loads, done.stdout.splitlines()), strict=True))


def test_a_published_model_gives_our_answers_without_tuitbert(project, hub, tmp_path, checked_code):
    options = {"position_encoding": "relative", "attention": "entmax", "embedding": 10, "share_layers": True}
    memory = {"layers": [1], "keys": 8, "nearest": 3, "width": 8}
    research = trained(tmp_path / "research", project, "pretrain", steps=2, model=options | {"memory": memory})
    tuned = trained(tmp_path / "tuned", project, "classify", encoder=str(research), pooling="label", epochs=1)
    (articles := tmp_path / "news.jsonl").write_bytes(b"\n".join((DEMO / "news.jsonl").read_bytes().split(b"\n")[:12]))
    pairs = trained(tmp_path / "pairs", project, "dataset", train=[str(articles)], dev_share=0.25, dev=[], test=[])
    news = trained(tmp_path / "news", project, "summarize", data=str(pairs), encoder=str(research), epochs=1)
    (tmp_path / "notes.md").write_text("Hecho en **Valencia** {{ 7 * 7 }}", "cp1252")
    publish("classifier", "lab/tass", license="mit", notes=tmp_path / "notes.md", store=project.store.root)
    for name, model in {"encoder": "encoder", "research": research, "tuned": tuned, "news": news}.items():
        publish(str(model), f"lab/{name}", store=project.store.root)

    for name, repository in hub.repositories.items():
        assert f"```python\n{checked_code[name]}\n```" in repository.files()["README.md"].decode()
    printed = printed_by_snippets(hub, tmp_path)
    for name, model in {"tass": project.path("classifier"), "tuned": tuned}.items():
        [ours], [theirs] = tuitbert.load(model).predict(TWEET), printed[f"lab/{name}"]
        assert (theirs["label"], theirs["score"]) == (ours.label, pytest.approx(ours.scores[ours.label], abs=1e-5))
    assert printed["lab/news"]["sentences"] == tuitbert.load(news).summarize(DOCUMENT)[0].sentences
    assert len(printed["lab/encoder"]) == len(printed["lab/research"]) == 5

    stock = {"README.md", "config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"}
    stock |= {"tuitbert.json"}
    stored = stock | {"recipe.yaml"}
    assert hub.repositories["lab/tass"].files().keys() == hub.repositories["lab/encoder"].files().keys() == stored
    assert hub.repositories["lab/tuned"].files().keys() - stock == {"portable.py"}
    fingerprint = project.store.resolve("classifier").record["fingerprint"]
    assert hub.repositories["lab/tass"].refs.keys() == {"main", "v1", f"fingerprint-{fingerprint[:12]}"}

    secrets = [
        TOKEN,
        str(project.folder),
        str(tmp_path),
        str(ROOT),
        f"{getpass.getuser()}@",
        f'"{socket.gethostname()}"',
    ]
    secrets += [record.text for record in read_records(DEMO / "sentiment-dev.tsv")]
    uploaded = b"".join(content for each in hub.repositories.values() for content in each.files().values())
    assert [secret for secret in secrets if secret.encode() in uploaded] == []

    card = ModelCard(hub.repositories["lab/tass"].files()["README.md"].decode())
    metrics = project.metrics("classifier")
    assert (card.data.language, card.data.license, card.data.pipeline_tag) == ("es", "mit", "text-classification")
    assert card.data.eval_results[0].metric_value == round(metrics["dev"]["all"]["macro_f1"], 2)
    assert f"| {metrics['baselines']['tfidf']['dev']['all']['macro_f1']:.1f} |" in card.text
    assert "Hecho en **Valencia** {{ 7 * 7 }}" in card.text


def test_a_dry_run_shows_the_card_and_sends_nothing(built, hub, capsys, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(UserError, match="hf auth login"):
        publish("encoder@step20", "lab/encoder", store=built.store.root)
    app(
        ["publish", "encoder@step20", "lab/encoder", "--dry-run", "--store", str(built.store.root)],
        standalone_mode=False,
    )
    assert re.search(r"model\.safetensors .*pipeline_tag: fill-mask", capsys.readouterr().out, re.DOTALL)
    assert hub.requests == []


def test_what_was_published_is_marked_in_its_store(project, hub):
    def marks():
        return {path.relative_to(project.store.root).as_posix() for path in project.store.root.rglob("*.published")}

    publish("classifier", "lab/a", dry_run=True, store=project.store.root)
    hub.faults += [("/commit/", 403)]
    with pytest.raises(UserError):
        publish("classifier", "lab/a", store=project.store.root)
    assert marks() == set()
    publish(str(project.path("classifier")), "lab/a")
    publish("encoder@step20", "lab/b", store=project.store.root)
    assert marks() == {"classifier/v1.published", "encoder/v1.published"}
    assert project.store.resolve("encoder").ref == "encoder@v1"
    # Root can write anywhere, so a link that leads nowhere stands for a read-only store.
    (marker := project.store.root / "classifier/v1.published").unlink()
    marker.symlink_to("nowhere/marker")
    publish("classifier", "lab/c", store=project.store.root)


def test_a_version_that_was_built_again_is_published_over_the_first(project, hub):
    publish("classifier", "lab/a", store=project.store.root)
    again = shutil.copytree(project.path("classifier"), project.path("classifier").with_name("v2"))
    write_json(again / "manifest.json", read_json(again / "manifest.json") | {"version": 2, "seconds": 9999})
    done = publish("classifier@v2", "lab/a", store=project.store.root)
    refs = hub.repositories["lab/a"].refs
    assert (done.repo_id, done.commit, done.tags) == ("lab/a", refs["main"], ["v2"])
    assert refs["v1"] != refs["v2"]


def test_the_command_takes_force(project, hub, capsys):
    hub.repositories["lab/a"] = Repository(private=True)
    hub.repositories["lab/a"].commit({"README.md": b"Escrito a mano."})
    command = ["publish", "classifier", "lab/a", "--store", str(project.store.root)]
    with pytest.raises(UserError, match=r"README\.md"):
        app(command, standalone_mode=False)
    app([*command, "--force"], standalone_mode=False)
    assert b"pipeline" in hub.repositories["lab/a"].files()["README.md"]
    assert capsys.readouterr().out.splitlines()[-1].split()[:3] == [
        "lab/a",
        hub.repositories["lab/a"].refs["main"],
        "v1",
    ]


def test_the_check_notices_other_outputs(built, tmp_path):
    staged = shutil.copytree(built.path("classifier"), tmp_path / "staged")
    weights = load_file(staged / "model.safetensors")
    weights["classifier.bias"][0] += 0.01
    save_file(weights, staged / "model.safetensors", {"format": "pt"})
    with pytest.raises(UserError, match="differ from ours"):
        check_usage(built.path("classifier"), staged, "classifier")


def test_what_cannot_be_published_is_refused_with_the_reason(project, hub, tmp_path):
    linear = trained(tmp_path / "linear", project, "classify", method="tfidf")
    with (project.path("classifier") / "tokenizer.json").open("a") as file:
        file.write(" ")
    cases = [
        (linear, "lab/x", "not a transformers model"),
        ("tweets", "lab/x", "not a model"),
        ("classifier", "lab/x", "damaged"),
    ]
    for model, repository, reason in [*cases, ("encoder", "a b/c", "cannot name"), ("encoder", "x", "its owner")]:
        with pytest.raises(Failure, match=reason):
            publish(str(model), repository, store=project.store.root)
    with pytest.raises(UserError, match=r"Did you mean 'cc-by-4\.0'"):
        publish("encoder", "lab/x", license="CC-BY-4", dry_run=True, store=project.store.root)
    assert hub.requests == []


def test_labels_stay_text_in_the_card(built, tmp_path):
    labels = ["<script>x</script>", "a | b\n---\nlicense: evil", "*[c](http://d)* `{{ e }}` &amp; _f_"]
    folder = shutil.copytree(built.path("classifier"), tmp_path / "model")
    write_json(folder / "config.json", read_json(folder / "config.json") | {"id2label": dict(enumerate(labels))})
    manifest = read_json(folder / "manifest.json")
    manifest["settings"]["select_by"] = f"f1:{labels[1]}"
    manifest["inputs"]["encoder"] = [{"hub": "org/base@main"}]
    manifest["inputs"]["data"] = [{"artifact": "opinión@v1"}]
    card = ModelCard(str(Card(folder, "classifier", "lab/model", [manifest], "mit", "")))
    assert (card.data.license, card.data.base_model) == ("mit", "org/base")
    assert (card.data.eval_results[0].dataset_type, card.data.eval_results[0].dataset_name) == ("opinion", "opinión")
    lines = [token.children for token in MarkdownIt().enable("table").parse(card.text) if token.type == "inline"]
    assert {child.type for child in lines[1]} == {"text", "softbreak"}
    plain = ["".join(child.content for child in line) for line in lines]
    assert all(label.replace("\n", " ") in plain[1] for label in labels)
    assert any("select_by = f1:a | b --- license: evil" in cell for cell in plain)


def test_a_model_with_one_answer_is_shown_as_that_and_needs_force(project, hub):
    idle = {"kind": "classify", "data": "labelled", "encoder": "encoder", "epochs": 1}
    run_recipe(project.write(idle=idle, small={"kind": "export", "model": "idle"}))
    run_recipe(project.write(by_folder={"kind": "export", "model": "artifacts/idle/v1"}))
    assert "it gives one answer to everything; macro-F1" in project("ls").stdout
    for model in ("idle", str(project.path("idle")), "small", "by_folder"):
        with pytest.raises(UserError, match="one answer to everything"):
            publish(model, "lab/idle", store=project.store.root)
    publish("idle", "lab/idle", force=True, store=project.store.root)
    assert b"one answer to everything" in hub.repositories["lab/idle"].files()["README.md"]
