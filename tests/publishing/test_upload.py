"""The real hub client against a stand-in that fails in every way that the hub does."""

from copy import deepcopy
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from hub import Repository
from tuitbert.core.errors import Failure, UserError
from tuitbert.publishing import retries
from tuitbert.publishing.upload import COMMIT_TITLE, RECORD, Upload

FILES = {"README.md": b"---\nlicense: mit\n---\n", "config.json": b"{}", "model.safetensors": b"weights"}
NEWER = FILES | {"model.safetensors": b"better"}
EDITED = {"README.md": FILES["README.md"] + b"Escrito a mano."}


@pytest.fixture
def send(hub, tmp_path_factory):
    def send(files=FILES, tags=("v1",), optional=(), public=False, force=False):
        folder = tmp_path_factory.mktemp("model")
        for name, content in files.items():
            (folder / name).write_bytes(content)
        upload = Upload(folder, "lab/model", public, list(tags), list(optional), COMMIT_TITLE.format(tags[0]), force)
        return retries.with_retries(upload.attempt, "lab/model")

    return send


@pytest.fixture
def repository(hub):
    """A new private repository."""
    return hub.repositories.setdefault("lab/model", Repository(private=True))


@pytest.fixture(params=["with a record", "without one"])
def published(request, repository, send):
    """Earlier releases left no record."""
    if request.param == "with a record":
        send(FILES | {"encoder.py": b"code"})
    else:
        repository.tag("v1", repository.commit(FILES | {"encoder.py": b"code"}, "Publish v1 with tuitbert"))
    return repository


def held(repository, revision="main"):
    return {name: content for name, content in repository.files(revision).items() if name != RECORD}


def assert_refused(repository, message, send, *arguments, **options):
    before = deepcopy(repository)
    with pytest.raises(UserError, match=f"{message}.*--force"):
        send(*arguments, **options)
    assert repository == before


@pytest.mark.parametrize(
    "faults",
    [
        [("/repos/create", 503), ("/validate-yaml", 502), ("/commit/", 429), ("/tag/", 500)],
        [("/repos/create", "lose"), ("/commit/", "lose"), ("/tag/", "lose")],
        [("/revision/", "drop"), ("/tree/", "drop"), ("/commit/", "drop"), ("/objects/", 503)],
        [("/revision/", "hang")],
    ],
)
def test_transient_faults_still_give_one_commit(hub, send, monkeypatch, faults):
    monkeypatch.setattr(retries, "TIMEOUT_SECONDS", 2.0)
    hub.faults += faults
    commit, repository = send(), hub.repositories["lab/model"]
    assert not hub.faults
    assert repository.refs == {"main": commit, "v1": commit}
    assert (len(repository.commits), held(repository), repository.private) == (2, FILES, True)


def test_a_hub_without_xet_storage_gets_lfs(hub, send, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    send()
    assert any("xet-write-token" in path for _, path in hub.requests)
    assert held(hub.repositories["lab/model"]) == FILES


@pytest.mark.parametrize(
    ("place", "status", "message", "paused"),
    [("/xet-storage/", 429, "status 429", 320), ("-token/", 503, "status 503", 0), ("-token/", 403, "write access", 0)],
)
def test_xet_s_errors_are_told_apart_by_their_status(hub, send, monkeypatch, place, status, message, paused):
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=(slept := []).append))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    hub.has_xet, hub.faults = True, [(place, status)] * 30
    with pytest.raises(Failure, match=message):
        send()
    assert (sum(slept), constants.HF_HUB_DISABLE_XET) == (paused, False)


@pytest.mark.parametrize(
    ("faults", "error", "message", "commits_tried"),
    [
        ([("/commit/", 503)] * 9, Failure, "failed 5 times", 5),
        ([("/repos/create", 401)], UserError, "hf auth login", 0),
        ([("/commit/", 403)], UserError, "write access", 1),
        ([("/commit/", "corrupt")], Failure, "model.safetensors is not the file that was sent", 1),
    ],
)
def test_permanent_faults_are_explained_and_nothing_is_tagged(hub, send, faults, error, message, commits_tried):
    hub.faults += faults
    with pytest.raises(error, match=message):
        send()
    assert sum("/commit/" in path for _, path in hub.requests) == commits_tried
    assert all(repository.refs.keys() == {"main"} for repository in hub.repositories.values())


def test_publishing_again_changes_nothing_even_after_a_later_version(repository, send):
    first, second = send(FILES | {"vocab.txt": b"old"}), send(NEWER, ["v2"])
    assert held(repository) == NEWER
    assert (send(), send(NEWER, ["v2"])) == (first, second)
    assert (repository.refs, len(repository.commits)) == ({"main": second, "v1": first, "v2": second}, 3)


@pytest.mark.parametrize(
    "theirs",
    [EDITED | {"config.json": b"[]", "vocab.json": b"{}", "merges.txt": b"a b"}, {"notes.txt": b"a"}, {RECORD: b"[]"}],
)
def test_someone_else_s_repository_is_refused(repository, send, theirs):
    repository.commit(theirs)
    assert_refused(repository, f"did not write: {next(iter(theirs))}", send)
    send(force=True)
    assert held(repository) == FILES | {name: theirs[name] for name in theirs.keys() & {"notes.txt"}}
    send(NEWER, ["v2"])


def test_a_new_version_replaces_our_own_files_and_leaves_the_rest(hub, published, send):
    published.commit({"LICENSE": b"theirs", ".gitattributes": b"tokenizer.json filter=lfs"})
    hub.faults += [("/commit/", "lose")]
    send(NEWER, ["v2"])
    send(FILES, ["v3"])
    assert (held(published, "v2"), held(published)) == (NEWER | {"LICENSE": b"theirs"}, FILES | {"LICENSE": b"theirs"})


@pytest.mark.parametrize("edit", [EDITED, {"model.safetensors": b"theirs"}, {"vocab.txt": b"theirs"}])
def test_what_was_changed_on_the_hub_is_not_lost(published, send, edit):
    published.commit(edit)
    assert_refused(published, f"added or edited in lab/model: {next(iter(edit))}\\.", send, NEWER, ["v2"])
    send(NEWER, ["v2"], force=True)
    assert held(published) == NEWER


def test_an_edit_that_was_amended_into_our_commit_is_not_lost(repository, send):
    repository.commits[send()].files.update(EDITED)
    assert_refused(repository, "README.md", send, NEWER, ["v2"])


def test_an_edit_during_the_upload_is_not_lost(hub, repository, send):
    send()
    hub.faults += [("/commit/", lambda: repository.commit(EDITED))]
    with pytest.raises(UserError, match=r"README\.md"):
        send(NEWER, ["v2"])
    assert held(repository) == FILES | EDITED


def test_the_same_model_takes_a_new_card_and_its_tag_stays(published, send):
    first = published.refs["v1"]
    assert send(FILES | EDITED) == send(FILES | EDITED) != first
    assert (held(published), published.refs["v1"]) == (FILES | EDITED, first)
    send(NEWER, ["v2"])
    assert_refused(published, "tag v1", send, FILES | EDITED)


def test_only_force_moves_a_tag_and_only_the_one_that_must_be_free(hub, published, send):
    published.tag("paper")
    first = published.refs["v1"]
    assert_refused(published, "tag paper", send, NEWER, ["paper"], ["v1"])
    hub.faults += [("/tag/", "lose")]
    second = send(NEWER, ["paper"], ["v1"], force=True)
    assert published.refs == {"main": second, "paper": second, "v1": first}


def test_a_tag_that_is_taken_meanwhile_is_a_conflict(hub, repository, send):
    hub.faults += [("/tag/", lambda: repository.tag("v1", "0" * 40))]
    with pytest.raises(UserError, match="tag v1"):
        send()


def test_our_own_history_is_made_public(published, send):
    send(NEWER, ["v2"])
    send(NEWER, ["v2"], public=True)
    assert not published.private


@pytest.mark.parametrize("place", ["main", "history", "drafts", "refs/pr/1", "tag"])
def test_nothing_of_anyone_else_s_is_made_public(repository, send, place):
    send()
    repository.commit({"tweets.csv": b"private"}, branch="main" if place == "history" else place)
    if place == "history":
        repository.commit({"tweets.csv": None})
    if place == "tag":
        repository.tags.add("tag")
    assert_refused(repository, "tweets.csv, in commit", send, NEWER, ["v2"], public=True)
    assert_refused(repository, "tweets.csv, in commit", send, public=True)
    send(public=True, force=True)
    assert not repository.private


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
    assert held(hub.repositories["lab/model"]) == FILES


def test_a_card_that_the_hub_refuses_leaves_no_repository(hub, send):
    with pytest.raises(UserError, match="does not accept the card"):
        send(FILES | {"README.md": b"---\nlicense: withdrawn\n---\n"})
    assert hub.repositories == {}


@pytest.mark.parametrize(("left", "pauses"), [(0, [250]), (9, [0])])
def test_it_waits_for_the_hub_s_rate_limit_to_reset(hub, send, monkeypatch, left, pauses):
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=(slept := []).append))
    hub.faults, hub.fault_headers = [("/commit/", 429)], {"RateLimit": f'"api";r={left};t=250'}
    send()
    assert slept == pauses
