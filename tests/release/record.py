"""Records what the installed tuitbert stores, answers and offers: `python tests/release/record.py NAME`.

Run it with a release installed, never with the code under test. It writes NAME.tar.xz and NAME.json beside itself.
"""

import inspect
import json
import random
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Literal, get_args, get_origin

import yaml
from pydantic import BaseModel
from typer.main import get_command

import tuitbert
from tuitbert.finetune.classify.settings import METHODS, combined_settings
from tuitbert.pipeline.cli import app
from tuitbert.pipeline.kinds import KINDS
from tuitbert.slurm.site import Site

HERE = Path(__file__).parent
TWEETS = ["Qué buen día hace hoy 😍 @ana", "no vuelvo nunca, PÉSIMO servicio https://t.co/x", ""]
TOPICS = ["el clima", "", "el tráfico"]
DOCUMENT = "Abre una biblioteca en el puerto. Tiene tres plantas. Costó cuatro millones. Los vecinos la pedían."
# Each stage that is left unfinished, and the one that did the same work without a stop.
UNFINISHED = {"half-pretrained": "bert", "half-muon": "muon", "half-tuned": "on-bert", "half-on-muon": "on-muon"}


def answers(store):
    found = {}
    for manifest in sorted(store.glob("*/v1/manifest.json")):
        name, record = manifest.parents[1].name, json.loads(manifest.read_bytes())
        kind = record["kind"]
        if "labels" in record["metrics"]:
            found[name] = list(map(_figures, tuitbert.load(name, store=store).predict(TWEETS, TOPICS)))
        elif kind == "summarize":
            found[name] = [tuitbert.load(name, store=store).summarize(DOCUMENT, k)[0].sentences for k in (None, 1, 2)]
        elif kind in ("pretrain", "export"):
            found[name] = tuitbert.load(name, store=store).embed(TWEETS).tolist()
    return found


def _figures(prediction):
    if prediction.spans is not None:
        return [f"{each.start} {each.end} {each.label}" for each in prediction.spans]
    return prediction.scores or prediction.value


def surface():
    """One line for each thing that a user's program may rely on."""
    for name, command in get_command(app).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            for spelling in [f"argument {arguments.index(each)}"] if each in arguments else each.opts:
                yield f"tuitbert {name} {spelling}"
                kind = each.type_descriptor.annotation
                choices = get_args(kind) if get_origin(kind) is Literal else ()
                yield from (f"tuitbert {name} {spelling} {choice}" for choice in choices)
    kinds = {name: kind.settings for name, kind in KINDS.items()} | {"classify": combined_settings(*METHODS)}
    for name, model in {"site": Site, **kinds}.items():
        yield from _keys(model, name)
    for name in tuitbert.__all__:
        yield from _members(getattr(tuitbert, name), f"tuitbert.{name}")


def _keys(model, prefix):
    for name, schema in model.model_json_schema()["properties"].items():
        field, key = model.model_fields[name], f"{prefix}.{name}"
        if isinstance(field.default, BaseModel):
            yield from _keys(type(field.default), key)
            continue
        yield key
        yield from (
            f"{key}: {choice}" for each in [schema, *schema.get("anyOf", [])] for choice in each.get("enum", [])
        )


def _members(thing, name):
    yield name
    if inspect.isclass(thing):
        for member in {**vars(thing), **inspect.get_annotations(thing)}:
            yield from [] if member.startswith("_") else _members(getattr(thing, member, None), f"{name}.{member}")
    elif inspect.isfunction(thing):
        for place, each in enumerate(inspect.signature(thing).parameters.values()):
            yield f"{name}({each.name}, {'by keyword' if each.kind == each.KEYWORD_ONLY else place})"


def write_data(folder):
    """The demo's data, and made-up rows for the other tasks and for the scores that must stay at chance."""
    shutil.copytree(Path(tuitbert.__file__).parent / "pipeline/recipes/demo-data", folder)
    draw = random.Random(0)

    def nonsense():
        return " ".join("".join(draw.choices("aeioumnprstl", k=5)) for _ in range(8))

    with (folder / "tasks.jsonl").open("w") as file:
        for _ in range(40):
            row = {"text": f"Eva {nonsense()}", "topics": draw.sample("abc", draw.randint(1, 2))}
            print(json.dumps(row | {"stars": draw.randint(1, 5), "spans": [[0, 3, "PER"]]}), file=file)
    coins = [(nonsense(), draw.choice("ab")) for _ in range(300)]
    again = [(f"{text} #hoy", label) for text, label in coins[:100]]
    sheets = {"coins": coins[:150], "coins-again": again, "coins-other": coins[150:200], "coins-last": coins[200:]}
    for name, rows in sheets.items():
        (folder / f"{name}.csv").write_text("".join(f"{text},{label}\n" for text, label in [("text", "label"), *rows]))


def build(folder):
    from transformers import AutoModel, AutoTokenizer, RobertaConfig

    command = [sys.executable, "-P", "-m", "tuitbert", "run", "recipe.yaml", "--store=artifacts"]

    def run(*arguments, status=0):
        assert subprocess.run([*command, *arguments], cwd=folder, check=False).returncode == status

    shutil.copy(HERE / "recipe.yaml", folder)
    write_data(folder / "data")
    run("vocab")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    config = RobertaConfig(vocab_size=300, max_position_embeddings=50, pad_token_id=0, **sizes)
    AutoModel.from_config(config).save_pretrained(folder / "roberta")
    AutoTokenizer.from_pretrained(folder / "artifacts/vocab/v1").save_pretrained(folder / "roberta")
    run(*(name for name in yaml.safe_load((HERE / "recipe.yaml").read_bytes())["stages"] if name not in UNFINISHED))
    run("half-pretrained", "--stop-after=5", status=75)
    run("half-muon", "--stop-after=5", status=75)
    run("half-tuned", "--set=half-tuned.resources.time_limit=0.1s", status=75)
    with subprocess.Popen([*command, "half-on-muon"], cwd=folder, stderr=subprocess.PIPE, text=True) as tuning:
        next(line for line in tuning.stderr if "epoch 1, loss" in line and "dev score" in line)
        tuning.send_signal(signal.SIGTERM)
        assert "saved at step" in tuning.stderr.read()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        offered = sorted(surface())
        build(folder := Path(temporary))
        recorded = {"answers": answers(folder / "artifacts"), "surface": offered}
        (HERE / f"{sys.argv[1]}.json").write_text(json.dumps(recorded, indent=1, ensure_ascii=False) + "\n", "utf-8")
        with tarfile.open(HERE / f"{sys.argv[1]}.tar.xz", "w:xz", preset=9) as archive:
            archive.add(folder, ".")
