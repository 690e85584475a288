import shutil

import pytest

from support import DEMO, REAL_DATA, ROOT, needs_real_data
from tuitbert.core.errors import UserError
from tuitbert.pipeline.run.plan import Plan
from tuitbert.pipeline.run.recipe import Recipe
from tuitbert.pipeline.store.store import Store

RECIPE = """\
seed: 7
stages:
  tweets: { kind: corpus, files: ["*.txt"] }
  vocab: &vocab { kind: tokenizer, corpus: tweets, vocab_size: 8_192 }
  other: { <<: *vocab, seed: 1 }
  tokens: { kind: encode, corpus: tweets, tokenizer: vocab }
  encoder:
    kind: pretrain
    data: tokens
    steps: 10
    optimizer: { lr: 1e-3 }
    resources: { time: 24:00:00 }
"""


def load(tmp_path, text=RECIPE, *overrides):
    folder = tmp_path / "odd [folder]"
    folder.mkdir()
    (folder / "tweets.txt").write_text("hola\n")
    (folder / "recipe.yaml").write_text(text)
    return Recipe(folder / "recipe.yaml", overrides)


def test_values_mean_what_they_say(tmp_path):
    stages = load(tmp_path, RECIPE, "encoder.model.preset=tiny", "vocab.lowercase=no").stages
    encoder, vocab, other = (stages[name].settings for name in ("encoder", "vocab", "other"))
    assert (encoder.optimizer.lr, encoder.resources.time, encoder.model.sizes()["hidden"]) == (
        1e-3,
        "24:00:00",
        128,
    )
    assert (vocab.seed, vocab.lowercase, other.seed, other.vocab_size) == (7, False, 1, 8192)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("steps: 10", "stpes: 10", "line 10: encoder.stpes: unknown key. Did you mean 'steps'?"),
        ("{ lr:", "{ beta:", "line 11: encoder.optimizer.beta: unknown key. Did you mean 'betas'?"),
        ("steps: 10", "steps: 10\n    processes: 2", "It belongs under 'resources'"),
        ("steps: 10", "steps: many", "encoder.steps: should be a valid integer"),
        ("steps: 10", "steps: 10\n    steps: 20", "line 11: encoder.steps: this key is given twice"),
        ("    steps: 10\n", "", "encoder.steps: this key is required"),
        ("kind: pretrain", "kind: pretrian", "Did you mean 'pretrain'?"),
        ("data: tokens", "data: vocab", "'vocab' is of kind tokenizer, and this takes encode"),
        ("data: tokens", "data: tokns", "In this recipe: tokens"),
        ("steps: 10", "steps: 10\n    init: encoder", "it needs itself"),
        ("steps: 10", "steps: 10\n    model: { hidden: 100, heads: 3 }", "multiple of heads"),
        ("*.txt", "*.jsonl", "line 3: tweets.files: no file matches *.jsonl"),
        ("  other:", "  ../other:", "a stage's name"),
        ("steps: 10", "steps: [10", "not valid YAML"),
    ],
)
def test_a_mistake_is_pointed_at_before_any_work(tmp_path, old, new, message):
    with pytest.raises(UserError) as caught:
        Plan(load(tmp_path, RECIPE.replace(old, new)), Store(tmp_path / "store")).preview(fetch=False)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("encodr.steps=1", "Did you mean 'encoder'"),
        ("encoder.step=1", "--set encoder.step=1: encoder.step: unknown key"),
        ("encoder.steps", "stage.key=value"),
        ("encoder.steps.more=1", "steps has no keys"),
    ],
)
def test_a_bad_override_is_named(tmp_path, override, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, RECIPE, override)


def test_only_what_a_target_needs_is_planned(tmp_path):
    plan = Plan(load(tmp_path), Store(tmp_path / "store"), ["tokens"])
    assert [stage.name for stage in plan.stages] == ["tweets", "vocab", "tokens"]


def test_the_encoder_comparison_gives_every_encoder_the_same_search(tmp_path):
    shutil.copytree(DEMO, tmp_path / "data")
    files = [f"task-data.{split}=data/sentiment-{split}.tsv" for split in ("train", "test")]
    _, *tuned = (each.settings for each in Recipe("compare-encoders", files, tmp_path).stages.values())
    assert len({each.encoder for each in tuned}) == 4
    assert {(str(each.search), each.parts) for each in tuned} == {(str(tuned[0].search), 9)}


def test_a_repeated_stage_is_named_after_its_encoder(tmp_path):
    text = "stages:\n  task: { kind: classify, data: d, encoder: $ENCODER }\n"
    recipe = load(tmp_path, text, "encoders=[store/small/v1, store/large/v1, old@v2, 'hub:org/a.b']")
    assert list(recipe.stages) == ["task-small-v1", "task-large-v1", "task-old-v2", "task-a-b"]


def test_the_modern_recipe_needs_only_its_files(tmp_path):
    shutil.copytree(DEMO, tmp_path / "data")
    files = [f"task-data.{split}=data/sentiment-{split}.tsv" for split in ("train", "test")]
    recipe = Recipe("modern-base", [*files, "tweets.files=data/tweets.jsonl"], tmp_path)
    plan = Plan(recipe, Store(tmp_path / "store"), ["classifier"])
    assert [stage.name for stage in plan.stages] == list(recipe.stages)


@needs_real_data
@pytest.mark.parametrize("path", sorted(ROOT.glob("benchmarks/*.yaml")), ids=lambda path: path.name)
def test_the_benchmarks_recipes_find_their_files(path, monkeypatch):
    monkeypatch.setenv("TUITBERT_DATA", str(REAL_DATA))
    Recipe(path).require_files()


def test_files_may_lie_in_the_folder_that_the_environment_names(tmp_path, monkeypatch):
    monkeypatch.setenv("TUITBERT_DATA", str(tmp_path / "odd [folder]"))
    recipe = load(tmp_path, RECIPE.replace("*.txt", "$TUITBERT_DATA/tweets.txt"))
    [decision] = Plan(recipe, Store(tmp_path / "store"), ["tweets"]).preview(fetch=False)
    assert decision.build.located_settings()["files"] == [str(tmp_path / "odd [folder]/tweets.txt")]
    monkeypatch.delenv("TUITBERT_DATA")
    with pytest.raises(UserError, match=r"line 3: tweets\.files: set TUITBERT_DATA"):
        Recipe(recipe.document.path).require_files()

    monkeypatch.setenv("SCRATCH", str(tmp_path / "odd [folder]"))
    monkeypatch.setenv("TOKEN", "secret")
    Recipe(recipe.document.path, ["tweets.files=${SCRATCH}/*.txt"]).require_files()
    for pattern, message in {"$TOKEN/*.txt": "set TOKEN to the folder", "a/$SCRATCH": "a path's first folder"}.items():
        with pytest.raises(UserError, match=message):
            Recipe(recipe.document.path, [f"tweets.files={pattern}"]).require_files()


ALIASES = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 10))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ALIASES, "limit of 100,000 values"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 200}]", "16,777,216 characters"),
        ("stages: &a\n  x: *a\n", "limit of 32 levels"),
        ("stages: " + "[" * 2000, "limit of 32 levels"),
        ("#" * 2**20 + "\n", "limit of 1,048,576 bytes"),
    ],
    ids=range(5),
)
def test_a_recipe_past_a_limit_is_refused(tmp_path, content, cause):
    (tmp_path / "recipe.yaml").write_text(content)
    with pytest.raises(UserError, match=cause):
        Recipe(tmp_path / "recipe.yaml")
