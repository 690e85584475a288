"""Adapting a public encoder: its tokenizer, the head warm-up, the verdict, late probes and mixed corpora."""

import json
from collections import Counter

import numpy as np
import pytest
import transformers
from safetensors.torch import load_file

from foreign import NO_SIZES, foreign_model, started_from
from reference import pretraining_values, train_on_ranks
from support import (
    DATA_STAGES,
    DEMO,
    ENCODER,
    context_in,
    in_this_process,
    json_lines,
    largest_difference,
    merged,
    run_recipe,
    run_stage,
    trained,
)
from tuitbert.core.arrow import ArrowShards
from tuitbert.core.distributed import init_distributed
from tuitbert.core.errors import Failure, UserError
from tuitbert.pipeline.run.plan import Plan
from tuitbert.pipeline.run.recipe import Recipe
from tuitbert.pretrain.data.loader import DataLoader
from tuitbert.pretrain.data.mixture import leaked_heldout, shared_tokenizer
from tuitbert.pretrain.settings import PretrainSettings
from tuitbert.pretrain.verdict import describe, regressions
from tuitbert.tokenizer import adaptation
from tuitbert.tokenizer.serialization import load_tokenizer

FAMILIES = ["roberta", "xlm-roberta"]
ADAPTED = {key: value for key, value in ENCODER.items() if key not in ("model", "optimizer")} | {"init": "encoder"}


def encoded(folder, built, **settings):
    sources = {"corpus": str(built.path("tweets")), "tokenizer": str(folder / "theirs")}
    return trained(folder / "tokens", built, "encode", **sources, **settings)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_public_tokenizer_cleans_tweets_in_stock_transformers_and_spells_any_text_when_trimmed(
    built, tmp_path, monkeypatch, family
):
    monkeypatch.setattr(adaptation, "MAX_TRIMMED_PIECES", 150)
    _, theirs = foreign_model(tmp_path / "theirs", family)
    data = encoded(tmp_path, built, trim=True, new_pieces=20)
    ours = transformers.AutoTokenizer.from_pretrained(started_from(tmp_path, built, data=str(data), steps=0))

    assert ours("hola @ana_ruiz https://t.co/x1Y").input_ids == ours("hola @luis http://t.co/77abc").input_ids
    assert len(theirs.get_vocab().keys() - ours.get_vocab().keys()) > 50
    assert ours.tokenize(" @usuario")[-1].endswith("usuario") and len(theirs.tokenize(" @usuario")) > 2
    strange = "жук 漢字 ñ 🦩"
    assert ours.decode(ours(strange).input_ids, skip_special_tokens=True).split() == strange.split()


def test_without_normalise_a_public_tokenizer_stays_as_it_is(built, tmp_path):
    _, theirs = foreign_model(tmp_path / "theirs", "roberta")
    raw = "hola @ana_ruiz https://t.co/x1Y"
    assert load_tokenizer(encoded(tmp_path, built, normalise=False))(raw).input_ids == theirs(raw).input_ids


def test_the_head_warmup_moves_only_what_is_new_on_any_ranks_and_resumes(built, tmp_path):
    _, theirs = foreign_model(tmp_path / "theirs", "xlm-roberta", transformers.AutoModel)
    data = encoded(tmp_path, built, new_pieces=20)
    resources = {"checkpoint_every": 2, "micro_batch": 6, "precision": "fp32", "allow_worse": True}
    values = pretraining_values(built, model=NO_SIZES, steps=6, head_warmup=4, resources=resources)
    values |= {"data": str(data), "init": str(tmp_path / "theirs")}
    start = load_file(trained(tmp_path / "start", built, "pretrain", **values | {"steps": 0}) / "model.safetensors")
    alone = trained(tmp_path / "alone", built, "pretrain", **values)

    warmed, end = load_file(alone / "checkpoints/step4/model.safetensors"), load_file(alone / "model.safetensors")
    table, body = "bert.embeddings.word_embeddings.weight", "bert.encoder.layer.0.output.dense.weight"
    moved = {name for name in start if not warmed[name].equal(start[name])}
    assert {name for name in moved if not name.startswith(("cls.", "bert.pooler."))} == {table}
    assert "cls.predictions.transform.dense.weight" in moved
    assert (warmed[table] != start[table]).any(dim=1).nonzero().ravel().tolist() == [
        *range(len(theirs), len(start[table]))
    ]
    assert not end[body].equal(start[body])

    sharded = merged(values, resources={"zero_stage": 3})
    branch = {"init": None, "head_warmup": 0, "resume_from": str(tmp_path / "two/checkpoints/step2")}
    for weights in train_on_ranks(tmp_path, 2, {"two": sharded, "resumed": sharded | branch}).values():
        assert largest_difference(weights, end) < 1e-5


def test_a_run_that_ends_worse_than_its_start_says_so_at_once_and_fails_with_its_checkpoints(project, capsys):
    harmful = ADAPTED | {"optimizer": {"name": "adamw", "lr": 1.0}, "steps": 4, "probes": ["labelled"]}
    stages = DATA_STAGES | {"encoder": ENCODER, "harmful": merged(harmful, resources={"eval_every": 2})}
    with pytest.raises(Failure, match=r"clearly worse than it started: held-out masked loss .* since the start"):
        run_recipe(project.write(**stages))
    assert "at step 2 it is clearly worse than its start" in capsys.readouterr().err
    kept = project.model_bytes("harmful@step4")

    stages["harmful"] = merged(stages["harmful"], resources={"allow_worse": True})
    run_recipe(project.write(**stages))
    metrics, start = project.metrics("harmful"), project.metrics("encoder")["heldout_masked_loss"]
    assert project.model_bytes("harmful") == kept
    assert metrics["start"]["heldout_masked_loss"] == pytest.approx(start, abs=1e-4)
    change = metrics["change"]["heldout_masked_loss"]
    assert change["value"] == pytest.approx(metrics["heldout_masked_loss"] - start, abs=1e-4)
    assert change["interval"][0] < change["value"] < change["interval"][1]


def test_only_harm_beyond_its_interval_and_a_margin_is_a_regression():
    def probed(metric, value, *interval):
        change = {"value": sum(interval) / 2, "interval": list(interval)}
        return {"probes": {"task": {metric: value}}, "change": {"probes": {"task": change}}}

    assert describe(probed("macro_f1", 57.4, 1.9, 3.9)) == ["task 57.4 (+2.9 since the start; 95%: +1.9 to +3.9)"]
    assert regressions(probed("entity_f1", 30, -26, -20)) and regressions(probed("rmse", 0.9, 0.1, 0.2))
    assert not regressions(probed("macro_f1", 50, -9, 1)) and not regressions(probed("macro_f1", 50, -0.9, -0.5))
    assert not regressions(probed("rmse", 0.7, -0.2, -0.1))


def test_a_probe_that_is_added_later_scores_as_if_it_had_watched_and_nothing_trains_again(project):
    words = [text.split() for text in next(ArrowShards(project.path("tweets")).batches())["text"].to_pylist()]
    tagged = ("".join(f"{word}\t{'B-TAG' if word[0] in '#@' else 'O'}\n" for word in text) for text in words[:80])
    (project.folder / "tags.conll").write_text("\n".join(tagged))
    tags = {"kind": "dataset", "task": "tagging", "train": ["tags.conll"], "dev_share": 0.3}
    adapted, probes = ADAPTED | {"steps": 6}, {"probes": ["tags", "labelled"]}
    stages = DATA_STAGES | {"tags": tags, "encoder": ENCODER, "watched": adapted | probes}
    run_recipe(project.write(**stages, late=adapted))
    jobs = []

    def launch(job, *arguments):
        jobs.append(job["kind"])
        return in_this_process(job, *arguments)

    for _ in range(2):
        run_recipe(project.write(**stages, late=adapted | probes), launch)
    assert jobs == ["probes"]
    late, watched = project.metrics("late@v1"), project.metrics("watched")
    assert late["probes"] == watched["probes"] and late["probes"]["tags"]["entity_f1"] > 30
    assert late["start"] == watched["start"] and late["change"] == watched["change"]


def test_a_new_month_leaves_out_the_old_and_is_mixed_in_its_share_at_every_step(project, tmp_path):
    rows = json_lines((DEMO / "tweets.jsonl").read_text())
    for name, part in {"old": rows[: len(rows) * 2 // 3], "new": rows[len(rows) // 3 :]}.items():
        (project.folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, part)))
    corpora = {"old": {"files": "old.jsonl"}, "both": {"files": "new.jsonl"}, "new": {"files": "new.jsonl"}}
    corpora["new"]["exclude"] = ["old"]
    stages = {name: {"kind": "corpus", **keys} for name, keys in corpora.items()}
    stages |= {f"{name}-ids": {"kind": "encode", "corpus": name, "tokenizer": "tokens"} for name in corpora}
    shares = {"old-ids": 0.25, "new-ids": 0.75}
    mixed = ENCODER | {"data": shares, "steps": 2}
    run_recipe(project.write(labelled=DATA_STAGES["labelled"], **stages, mixed=mixed))
    old, both, new = (
        {text for batch in ArrowShards(project.path(name)).batches() for text in batch["text"].to_pylist()}
        for name in corpora
    )
    assert old & both and new and not old & new
    excluded = project.store.resolve("new").record["inputs"]["exclude"]
    assert [each["artifact"] for each in excluded] == ["labelled@v1", "old@v1"]
    pinned = Plan(Recipe(project.folder / "recipe.yaml", ["new.exclude=[old@v1]"]), project.store, ["new"])
    assert pinned.preview(fetch=False)[-1].reuse == project.store.resolve("new")
    metrics = project.metrics("mixed")
    assert (
        metrics["heldout_by_data"]["old-ids"] == metrics["heldout_masked_loss"] != metrics["heldout_by_data"]["new-ids"]
    )

    settings = PretrainSettings(data={str(project.path(name)): share for name, share in shares.items()}, steps=1)
    # A corpus with nothing held out trains on every tweet that the other holds out.
    whole = trained(tmp_path, project, "encode", corpus=str(project.path("old")), tokenizer=settings.data[0], heldout=0)
    leaking, context = PretrainSettings(data=[settings.data[0], str(whole)], steps=1), context_in(tmp_path / "mixed")
    with init_distributed(context, settings.resources):
        loader = DataLoader.for_training(settings, shared_tokenizer(settings), context)
        assert not any(map(len, leaked_heldout(settings, context)))
        assert len(leaked_heldout(leaking, context_in(tmp_path / "leak"))[0]) == len(loader.heldout().examples) > 0

    examples, copies = loader.examples_at(np.arange(4 * len(new)))
    is_old = np.isin(examples, loader.examples.corpora[0])
    assert set(is_old.reshape(-1, 4).sum(axis=1)) == {1}
    assert np.array_equal(loader.examples_at(np.arange(37, 99))[0], examples[37:99])
    repeats = Counter(examples[~is_old & ~copies].tolist())
    assert sorted(repeats) == list(loader.examples.corpora[1]) and max(repeats.values()) <= min(repeats.values()) + 1


def test_corpora_with_different_vocabularies_are_refused(built, tmp_path):
    foreign_model(tmp_path / "theirs", "roberta")
    with pytest.raises(UserError, match="has another vocabulary than tokens"):
        run_stage(tmp_path, built, "pretrain", data=[str(built.path("tokens")), str(encoded(tmp_path, built))])
