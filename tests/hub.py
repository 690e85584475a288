"""A stand-in for the model hub on loopback: repositories in memory, large files through LFS, and faults on request."""

import base64
import hashlib
import json
import os
import re
import threading
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_a-token-for-the-stand-in"
ATTRIBUTES = {".gitattributes": b"*.safetensors filter=lfs diff=lfs merge=lfs -text\n"}
# Kept in the environment, since a worker of xdist inherits an HF_ENDPOINT that is a stand-in already.
PUBLIC_HUB = "TEST_PUBLIC_HUB"
# These variables would give the client a token or another address.
UNSET = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_OIDC_RESOURCE", "HF_OIDC_ID_TOKEN", "HUGGINGFACE_CO_STAGING")


@cache
def stand_in():
    """Start the stand-in, and point this process and its children at it. The client reads the address on import."""
    server = Hub()
    os.environ.setdefault(PUBLIC_HUB, os.environ.get("HF_ENDPOINT", "https://huggingface.co"))
    for name in UNSET:
        os.environ.pop(name, None)
    unproxied = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
    os.environ.update(HF_ENDPOINT=server.url, HF_TOKEN_PATH=os.devnull, NO_PROXY=unproxied, no_proxy=unproxied)
    os.environ.update(HF_HUB_DISABLE_XET="1", HF_HUB_DISABLE_TELEMETRY="1")
    os.environ.update(HF_XET_TELEMETRY_ENABLED="0", HF_XET_CLIENT_RETRY_MAX_ATTEMPTS="0")
    return server


def public_model(name, **options):
    """Download a model from the real hub, without a token, into the cache where `hub:org/name` then finds it."""
    from huggingface_hub import snapshot_download

    return snapshot_download(name, endpoint=os.environ[PUBLIC_HUB], token=False, **options)


def git_hash(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def in_lfs(name):
    return name.endswith(".safetensors")


def stored_as(name, content):
    return hashlib.sha256(content).hexdigest() if in_lfs(name) else git_hash(content)


@dataclass
class Commit:
    title: str
    parent: str | None
    files: dict


@dataclass
class Repository:
    """Like the hub's, it starts with a commit of `.gitattributes`."""

    private: bool
    commits: dict = field(default_factory=lambda: {"0" * 40: Commit("initial commit", None, ATTRIBUTES)})
    refs: dict = field(default_factory=lambda: {"main": "0" * 40})  # branches, tags and `refs/pr/N`
    tags: set = field(default_factory=set)

    def files(self, revision="main"):
        """Return the files at a revision, without the hub's own .gitattributes."""
        files = self.commits[self.refs.get(revision, revision)].files
        return {name: content for name, content in files.items() if name not in ATTRIBUTES}

    def commit(self, changes, title="Update", branch="main"):
        """Commit the changes, in which None deletes a file. A new branch starts from main."""
        parent = self.refs.get(branch, self.refs["main"])
        files = {name: each for name, each in (self.commits[parent].files | changes).items() if each is not None}
        self.refs[branch] = commit = git_hash(repr([parent, title, files]).encode())
        self.commits[commit] = Commit(title, parent, files)
        return commit

    def tag(self, name, revision="main"):
        self.refs[name] = self.refs.get(revision, revision)
        self.tags.add(name)


class Refusal(Exception):
    """An error response, with the HTTP status and the hub's error code."""


class Hub(ThreadingHTTPServer):
    """`faults` lists (part of a path, fault), each used once. A fault is a status, or one of:

    "drop" closes the connection, "hang" never answers, "lose" does the work and then drops, "corrupt" alters a file.
    A fault that is a function is called before the request, as if someone else had acted first.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.closing = threading.Event()
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.closing.set()
        self.repositories, self.objects, self.faults, self.requests = {}, {}, [], []
        self.has_xet = False  # whether it gives out Xet tokens; the storage itself can only fail
        self.closing, self.fault_headers = threading.Event(), {"Retry-After": "0"}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append((self.command, path))
        pending = next((each for each in hub.faults if each[0] in path), None)
        self.fault = pending and hub.faults.pop(hub.faults.index(pending))[1]
        if callable(self.fault):
            self.fault()
        if self.fault == "hang":
            hub.closing.wait()
        if self.fault in ("hang", "drop"):
            return
        try:
            status, content, headers = 200, *self.dispatch(urlsplit(self.path).path)
        except Refusal as refusal:
            status, code = refusal.args
            content, headers = {"error": code, "url": hub.url + "/" + self.created}, {"X-Error-Code": code}
        if isinstance(self.fault, int):
            content, headers = b"<html>A gateway's page</html>", hub.fault_headers
        if self.fault != "lose":
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer
    created = ""

    def dispatch(self, path):
        hub = self.server
        if isinstance(self.fault, int):
            raise Refusal(self.fault, "")
        if path.startswith("/objects/"):
            hub.objects[path.removeprefix("/objects/")] = self.body
            return {}, {}
        if "/xet-write-token/" in path and hub.has_xet:
            return {"casUrl": f"{hub.url}/xet-storage", "exp": 2**32, "accessToken": TOKEN}, {}
        self.known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if path == "/api/validate-yaml":  # the client asks without a token
            if b"license: withdrawn" in self.body:
                raise Refusal(400, "license must be one of ours")
            return {}, {}
        if self.command not in ("GET", "HEAD") and not self.known:
            raise Refusal(401, "Invalid credentials")
        if path == "/api/repos/create":
            return self.create(json.loads(self.body)), {}
        parts = re.fullmatch(
            r"(?:/api/models)?/([^/]+/[^/]+?)(?:\.git/info/lfs/objects)?(?:/([\w-]+)(?:/([^/]+)/?(.*))?)?", path
        )
        self.name, action, revision, rest = parts.groups() if parts else [None] * 4
        self.repository = hub.repositories.get(self.name)
        if self.repository is None or (self.repository.private and not self.known):
            raise Refusal(404, "RepoNotFound")
        self.revision = unquote(revision or "main")
        self.commit = self.repository.refs.get(self.revision, self.revision)
        if self.commit not in self.repository.commits:
            raise Refusal(404, "RevisionNotFound")
        self.files = self.repository.commits[self.commit].files
        if action == "resolve" and rest in self.files:
            return self.files[rest], {"ETag": f'"{stored_as(rest, self.files[rest])}"', "X-Repo-Commit": self.commit}
        if rest or not hasattr(self, f"on_{action or 'revision'}"):
            raise Refusal(404, "EntryNotFound")
        return getattr(self, f"on_{action or 'revision'}")(), {}

    def create(self, request):
        self.created = f"{request['organization']}/{request['name']}"
        if self.created in self.server.repositories:
            raise Refusal(409, "You already created this model repo")
        self.server.repositories[self.created] = Repository(private=request["visibility"] == "private")
        return {"url": f"{self.server.url}/{self.created}"}

    def on_settings(self):
        self.repository.private = json.loads(self.body)["visibility"] == "private"
        return {}

    def on_revision(self):
        siblings = [{"rfilename": name} for name in self.files]
        return {"id": self.name, "sha": self.commit, "private": self.repository.private, "siblings": siblings}

    def on_refs(self):
        refs = {"branches": [], "tags": [], "converts": [], "pullRequests": []}
        for name, commit in self.repository.refs.items():
            if name.startswith("refs/pr/"):
                kind, ref = "pullRequests", name
            else:
                kind, ref = (
                    ("tags", f"refs/tags/{name}")
                    if name in self.repository.tags
                    else ("branches", f"refs/heads/{name}")
                )
            refs[kind].append({"name": ref.split("/", 2)[2], "ref": ref, "targetCommit": commit})
        return refs

    def on_commits(self):
        history, at = [], self.commit
        while at:
            commit, date = self.repository.commits[at], "2025-01-01T00:00:00.000Z"
            history.append({"id": at, "title": commit.title, "message": "", "authors": [], "date": date})
            at = commit.parent
        return history

    def on_tree(self):
        def entry(name, content):
            pointer = {"oid": stored_as(name, content), "size": len(content), "pointerSize": 130}
            own = {"oid": git_hash(b"a pointer"), "lfs": pointer} if in_lfs(name) else {"oid": git_hash(content)}
            return {"type": "file", "path": name, "size": len(content), **own}

        return [entry(*each) for each in self.files.items()]

    def on_preupload(self):
        def advice(name):
            known = stored_as(name, self.files[name]) if name in self.files else None
            return {
                "path": name,
                "uploadMode": "lfs" if in_lfs(name) else "regular",
                "shouldIgnore": False,
                "oid": known,
            }

        return {"files": [advice(each["path"]) for each in json.loads(self.body)["files"]]}

    def on_batch(self):
        def actions(oid):
            return (
                {}
                if oid in self.server.objects
                else {"actions": {"upload": {"href": f"{self.server.url}/objects/{oid}"}}}
            )

        return {"objects": [each | actions(each["oid"]) for each in json.loads(self.body)["objects"]]}

    def on_commit(self):
        header, *lines = map(json.loads, self.body.splitlines())
        if header["value"].get("parentCommit", self.commit) != self.commit:
            raise Refusal(412, "A commit has happened since")
        changes = {}
        for line in lines:
            match line["key"], line["value"]:
                case "file", value:
                    changes[value["path"]] = base64.b64decode(value["content"])
                case "lfsFile", value:
                    changes[value["path"]] = self.server.objects[value["oid"]] + b"!" * (self.fault == "corrupt")
                case "deletedFile", value if value["path"] in self.files:
                    changes[value["path"]] = None
                case _:
                    raise Refusal(404, "EntryNotFound")
        commit = self.repository.commit(changes, header["value"]["summary"], self.revision)
        return {"commitOid": commit, "commitUrl": f"{self.server.url}/{self.name}/commit/{commit}"}

    def on_tag(self):
        if self.command == "DELETE":
            if self.revision not in self.repository.tags:
                raise Refusal(404, "RevisionNotFound")
            self.repository.tags.remove(self.revision)
            del self.repository.refs[self.revision]
        elif (tag := json.loads(self.body)["tag"]) in self.repository.refs:
            raise Refusal(409, "Tag reference exists already")
        else:
            self.repository.tag(tag, self.commit)
        return {}

    def log_message(self, *_):
        pass
