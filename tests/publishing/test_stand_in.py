"""No test can write to a real hub, whether or not it asks for the `hub` fixture. Nothing here leaves loopback."""

import json
import os
import subprocess
import sys

from huggingface_hub import HfApi, get_token

import warm
from hub import PUBLIC_HUB, Hub, Repository, public_model, stand_in
from support import ROOT
from tuitbert.pipeline.hub import model_snapshot

AIM = "import json, huggingface_hub as hub; print(json.dumps([hub.HfApi().endpoint, hub.get_token()]))"


def test_this_process_and_those_that_it_starts_know_only_the_stand_in(tmp_path):
    expected = [stand_in().url, None]
    assert [HfApi().endpoint, get_token()] == expected
    assert json.loads(subprocess.check_output([sys.executable, "-Pc", AIM])) == expected
    (tmp_path / "aim.py").write_text(AIM)
    forked = warm.Process(warm.interpreter(None), [*warm.MODULE, tmp_path / "aim.py"], stdout=subprocess.PIPE)
    assert json.loads(forked.communicate()[0]) == expected


def test_a_developer_s_own_hub_and_tokens_are_hidden(tmp_path):
    (tmp_path / "token").write_text("hf_from-a-file")
    own = {"HF_ENDPOINT": f"{stand_in().url}/own", "HF_HOME": str(tmp_path), "HF_TOKEN_PATH": str(tmp_path / "token")}
    own |= {"HF_TOKEN": "hf_own", "HUGGING_FACE_HUB_TOKEN": "hf_older"}
    script = f"import hub; print(hub.stand_in().url); {AIM}"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=ROOT / "tests", env=os.environ | own, text=True
    )
    url, aim = printed.splitlines()
    assert json.loads(aim) == [url, None]


def test_a_public_model_can_still_be_read(hub, monkeypatch):
    with Hub() as public:
        public.repositories["org/base"] = Repository(private=False)
        public.repositories["org/base"].commit({"config.json": b"{}", "model.safetensors": b"weights"})
        monkeypatch.setenv(PUBLIC_HUB, public.url)
        public_model("org/base")
        public.shutdown()
    assert {method for method, _ in public.requests} == {"GET", "HEAD"}
    assert (model_snapshot("hub:org/base", weights=True) / "model.safetensors").read_bytes() == b"weights"
