"""Golden values. If one changes by accident, an upgrade orphans users' runs or reuses the wrong result."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from tuitbert.core import migrations
from tuitbert.core.files import json_digest
from tuitbert.pipeline.kinds import KINDS
from tuitbert.pipeline.run import runner
from tuitbert.pipeline.run.build import Build
from tuitbert.pipeline.run.inputs import Source
from tuitbert.pipeline.run.plan import Plan
from tuitbert.pipeline.run.recipe import Recipe, Stage
from tuitbert.pipeline.run.runner import open_record
from tuitbert.pipeline.store.store import Store
from tuitbert.tokenizer.settings import TokenizerSettings

GOLDEN = json.loads(Path(__file__).with_name("fingerprints.json").read_text())


def build_of(kind, settings):
    source = Source("input", Path("anywhere"), {"content": json_digest("input")})
    return Build(Stage("stage", kind, KINDS[kind].settings(**settings)), {("input",): [source]}, waiting=[])


@pytest.mark.parametrize("kind", KINDS)
def test_recorded_settings_keep_their_fingerprint(kind):
    # Every setting is spelt out in the file, so a changed default shows here and an added one does not.
    build = build_of(kind, GOLDEN[kind]["settings"])
    by_revision = GOLDEN[kind]["fingerprints"]
    assert build.fingerprint == by_revision[-1]
    records = ({"inputs": build.inputs, "fingerprint": each} for each in [json_digest("another"), *by_revision])
    assert list(map(build.revision_of, records)) == list(range(len(by_revision) + 1))


def test_a_seed_counts_for_a_corpus_only_if_it_draws_something():
    def fingerprint(**settings):
        return build_of("corpus", {"files": ["a"], **settings}).fingerprint

    assert fingerprint(seed=7, resources={"parts": 3}) == fingerprint()
    assert fingerprint(seed=7, sample=5) != fingerprint(sample=5)


def test_what_an_earlier_revision_built_stays_up_to_date_until_forced(tmp_path, monkeypatch):
    (tmp_path / "recipe.yaml").write_text("stages: {tweets: {kind: corpus, files: recipe.yaml}}")
    recipe, store = Recipe(tmp_path / "recipe.yaml"), Store(tmp_path / "store")
    [before] = Plan(recipe, store).preview(fetch=False)
    work = store.work("tweets", before.build.fingerprint)
    work.output.mkdir(parents=True)
    built = store.commit(work, open_record(before.build, work) | {"metrics": {}})

    monkeypatch.setitem(KINDS, "corpus", replace(KINDS["corpus"], revision=KINDS["corpus"].revision + 1))
    [after], [forced] = (Plan(recipe, store, force=force).preview(fetch=False) for force in (False, True))
    assert (after.reuse, forced.reuse) == (built, None)
    assert "earlier release" in after.reason
    assert forced.build.fingerprint != before.build.fingerprint


@pytest.mark.parametrize("finished", [True, False])
def test_a_changed_default_keeps_what_was_begun_and_never_passes_it_off_as_the_new(tmp_path, monkeypatch, finished):
    store = Store(tmp_path / "store")

    def decided(name, *settings, force=False):
        stages = f"{{tweets: {{kind: corpus, files: t.txt}}, {name}: {{kind: tokenizer, corpus: tweets}}}}"
        (tmp_path / "recipe.yaml").write_text(f"stages: {stages}")
        recipe = Recipe(tmp_path / "recipe.yaml", [f"{name}.{each}" for each in settings])
        return Plan(recipe, store, [name], force).preview(fetch=False)

    def begin(decision, finish=True):
        work = store.work(decision.build.stage.name, decision.build.fingerprint)
        work.output.mkdir(parents=True)
        record = open_record(decision.build, work)
        return (store.commit(work, record | {"metrics": {}}) if finish else work).record["fingerprint"]

    (tmp_path / "t.txt").write_text("hola")
    begin(decided("lower")[0])
    lower, cased = begin(decided("lower")[1], finished), begin(decided("cased", "lowercase=false")[1], finished)

    class Later(TokenizerSettings):
        lowercase: bool = False

    later = replace(KINDS["tokenizer"], settings=Later, revision=KINDS["tokenizer"].revision + 1, resumes_from=1)
    monkeypatch.setitem(KINDS, "tokenizer", later)
    monkeypatch.setitem(migrations.FORMER_DEFAULTS, runner.__version__, {"tokenizer": {"lowercase": True}})

    def found(*arguments, **options):
        decision = decided(*arguments, **options)[1]
        run = decision.reuse.record["fingerprint"] if decision.reuse else decision.build.fingerprint
        return {lower: "lower", cased: "cased"}.get(run), decision.build.stage.settings.lowercase

    assert found("lower") == found("lower", "lowercase=true") == ("lower", True)
    assert found("cased") == found("cased", "lowercase=false") == ("cased", False)
    assert found("lower", "lowercase=false") == found("lower", force=True) == found("new") == (None, False)
    assert found("lower", "vocab_size=500") == (None, False)
    assert "lowercase: true" in decided("lower")[1].reason
