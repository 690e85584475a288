"""The real hub client against a stand-in that fails in every way that the hub does."""

from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from tuitbert.core.errors import Failure, UserError
from tuitbert.publish import retries
from tuitbert.publish.upload import Upload

FILES = {"README.md": b"---\nlicense: mit\n---\n", "config.json": b"{}", "model.safetensors": b"weights"}


@pytest.fixture
def send(hub, tmp_path_factory):
    def send(files=FILES, tags=("v1",), optional=(), public=False):
        folder = tmp_path_factory.mktemp("model")
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return retries.persistently(
            Upload(folder, "lab/model", public, list(tags), list(optional), "Hi").attempt, "lab/model"
        )

    return send


@pytest.mark.parametrize(
    "faults",
    [
        [("/repos/create", 503), ("/validate-yaml", 502), ("/commit/", 429), ("/tag/", 500)],
        [("/repos/create", "lose"), ("/commit/", "lose"), ("/tag/", "lose")],
        [("/revision/", "drop"), ("/tree/", "drop"), ("/commit/", "drop"), ("/objects/", 503)],
        [("/revision/", "hang")],
    ],
)
def test_passing_faults_still_give_one_commit(hub, send, monkeypatch, faults):
    monkeypatch.setattr(retries, "SILENCE_SECONDS", 2.0)
    hub.faults += faults
    commit, repository = send(), hub.repositories["lab/model"]
    assert not hub.faults
    assert repository.refs == {"main": commit, "v1": commit}
    assert (len(repository.commits), repository.files(), repository.private) == (2, FILES, True)


def test_a_hub_without_xet_storage_gets_lfs(hub, send, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    send()
    assert any("xet-write-token" in path for _, path in hub.requests)
    assert hub.repositories["lab/model"].files() == FILES


@pytest.mark.parametrize(
    ("faults", "error", "message", "commits_tried"),
    [
        ([("/commit/", 503)] * 9, Failure, "failed 5 times", 5),
        ([("/repos/create", 401)], UserError, "hf auth login", 0),
        ([("/commit/", 403)], UserError, "write access", 1),
        ([("/commit/", "corrupt")], Failure, "model.safetensors is not the file that was sent", 1),
    ],
)
def test_lasting_faults_are_explained_and_nothing_is_tagged(hub, send, faults, error, message, commits_tried):
    hub.faults += faults
    with pytest.raises(error, match=message):
        send()
    assert sum("/commit/" in path for _, path in hub.requests) == commits_tried
    assert all(repository.refs.keys() == {"main"} for repository in hub.repositories.values())


def test_publishing_again_changes_nothing_even_after_a_later_version(hub, send):
    first = send(FILES | {"vocab.txt": b"old", "notes.txt": b"kept"})
    newer = FILES | {"model.safetensors": b"better"}
    second, repository = send(newer, ["v2"]), hub.repositories["lab/model"]
    assert repository.files() == newer | {"notes.txt": b"kept"}
    assert (send(), send(newer, ["v2"])) == (first, second)
    assert (repository.refs, len(repository.commits)) == ({"main": second, "v1": first, "v2": second}, 3)


def test_a_tag_that_points_elsewhere_is_a_conflict_before_anything_is_sent(hub, send):
    first, other = send(), FILES | {"model.safetensors": b"other"}
    with pytest.raises(UserError, match=r"tag v1 .* model.safetensors is different"):
        send(other)
    assert hub.repositories["lab/model"].refs == {"main": first, "v1": first}
    second = send(other, ["mine"], optional=["v1", "free"])
    assert hub.repositories["lab/model"].refs == {"main": second, "v1": first, "mine": second, "free": second}


def test_nothing_becomes_public_without_the_flag(hub, send):
    send()
    send(public=True)
    assert not hub.repositories["lab/model"].private
    with pytest.raises(UserError, match="is public"):
        send(FILES | {"config.json": b"[]"}, ["v2"])
    assert hub.repositories["lab/model"].files() == FILES


def test_a_card_that_the_hub_refuses_leaves_no_repository(hub, send):
    with pytest.raises(UserError, match="does not accept the card"):
        send(FILES | {"README.md": b"---\nlicense: withdrawn\n---\n"})
    assert hub.repositories == {}


@pytest.mark.parametrize(("left", "pauses"), [(0, [250]), (9, [0])])
def test_it_waits_for_the_hub_s_window_of_requests_to_end(hub, send, monkeypatch, left, pauses):
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=(slept := []).append))
    hub.faults, hub.fault_headers = [("/commit/", 429)], {"RateLimit": f'"api";r={left};t=250'}
    send()
    assert slept == pauses
