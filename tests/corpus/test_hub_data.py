"""`hub:` data sets, through the real client and a stand-in hub on loopback."""

import hashlib
import io
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import constants

import tuitbert
from support import Project
from tuitbert.core.arrow import ArrowShards
from tuitbert.core.errors import UserError
from tuitbert.pipeline.hub import DatasetName, select_files

COMMIT = "c0ffee" + "0" * 34


def parquet(labels, first=0):
    features = {"label": {"names": ["negativo", "positivo"], "_type": "ClassLabel"}}
    table = pa.table({"text": [f"texto {number}" for number in range(first, first + len(labels))], "label": labels})
    file = io.BytesIO()
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), file)
    return file.getvalue()


FILES = {
    "README.md": b"hola",
    "en/train-00000-of-00001.parquet": b"not wanted",
    "es/test-00000-of-00001.parquet": parquet([-1]),
    "es/train-00000-of-00001.parquet": parquet([0, 1, 1]),
    "es/validation-00000-of-00001.parquet": parquet([1, 0], first=3),
}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        path = unquote(urlsplit(self.path).path)
        if "/resolve/" in path:
            body = FILES[path.partition(f"/{COMMIT}/")[2]]
        elif "/tree/" in path:
            entries = [
                {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
                for name, content in FILES.items()
            ]
            body = json.dumps(entries).encode()
        else:
            siblings = [{"rfilename": name} for name in FILES]
            body = json.dumps({"id": "lab/tuits", "sha": COMMIT, "siblings": siblings}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Aim this process's client at the server, and yield the variables that aim another process's."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        aimed = {"ENDPOINT": url, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_CACHE": str(tmp_path / "hf/hub")}
        for name, value in (aimed | {"HF_HUB_OFFLINE": False}).items():
            monkeypatch.setattr(constants, name, value)
        yield {"HF_ENDPOINT": url, "HF_HUB_CACHE": aimed["HF_HUB_CACHE"]}
        server.shutdown()


def test_a_data_set_is_fetched_at_submission_and_read_offline_at_that_commit(hub, tmp_path, monkeypatch):
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho 7\n")
    (tmp_path / "sbatch").chmod(0o755)
    (tmp_path / "site.yaml").write_text("{}")
    splits = dict.fromkeys(("train", "dev", "test"), "hub:lab/tuits/es")
    user = Project(tmp_path).write(data={"kind": "dataset", **splits})
    recipe, store = tmp_path / "recipe.yaml", user.store.root
    monkeypatch.setenv("PATH", str(tmp_path))
    assert tuitbert.submit(recipe, site=tmp_path / "site.yaml", store=store).jobs["data"].id == "7"
    assert len(list(tmp_path.glob("hf/hub/datasets--lab--tuits/snapshots/*/*/*"))) == 3

    (tmp_path / "hf/hub/datasets--lab--tuits/refs/main").write_text("a later commit")
    task = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_STEP_NUM_TASKS": "1"}
    node = os.environ | hub | task | {"HF_HUB_OFFLINE": "1", "MASTER_ADDR": "127.0.0.1"}
    job = [sys.executable, "-P", "-m", "tuitbert.pipeline.job", user.store.root / "data/jobs/1"]
    subprocess.run(job, env=node, check=True)
    labels = [next(ArrowShards(user.path("data") / split).batches())["label"].to_pylist() for split in splits]
    assert labels == [["negativo", "positivo", "positivo"], ["positivo", "negativo"], [None]]
    assert user.store.resolve("data").record["inputs"]["dev.all"][0]["commit"] == COMMIT
    assert "up to date" in tuitbert.run(recipe, dry_run=True, store=store)["data"].reason
    assert user("show", "data", "--recipe").stdout.count(f"hub:lab/tuits@{COMMIT}/es") == 3

    next(tmp_path.glob("hf/hub/*/snapshots/*/es/train*")).unlink()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="could not be fetched"):
        tuitbert.run(recipe, overrides={"data.train": f"hub:lab/tuits@{COMMIT}/es"}, store=store)


@pytest.mark.parametrize(
    ("path", "files", "split", "chosen"),
    [
        ("", ["data/train-0.parquet", "data/test-0.parquet", "README.md"], "train", ["data/train-0.parquet"]),
        ("", ["train/a.csv", "dev/a.csv"], "dev", ["dev/a.csv"]),
        ("", ["contest.csv", "dataset_infos.json"], "train", ["contest.csv"]),
        ("", ["2019/a.jsonl.gz", "2020/a.jsonl.gz"], "files", ["2019/a.jsonl.gz", "2020/a.jsonl.gz"]),
        ("/*/test*", ["es/test.csv", "es/train.csv"], "dev", ["es/test.csv"]),
    ],
)
def test_files_are_chosen_by_split(path, files, split, chosen):
    assert select_files(DatasetName.parse(f"hub:lab/tuits{path}"), files, split) == chosen


@pytest.mark.parametrize(
    ("files", "cause"),
    [(FILES, "several configurations. Add one to its name: /en, /es"), (["tuits.py"], "only a loading script")],
)
def test_an_unclear_choice_is_refused(files, cause):
    with pytest.raises(UserError, match=cause):
        select_files(DatasetName.parse("hub:lab/tuits"), list(files), "train")
