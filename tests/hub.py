"""A stand-in for the model hub on loopback: repositories in memory, large files through LFS, and faults on request."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_a-token-for-the-stand-in"
EMPTY = "0" * 40


def git_hash(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def in_lfs(name):
    return name.endswith(".safetensors")


def stored_as(name, content):
    return hashlib.sha256(content).hexdigest() if in_lfs(name) else git_hash(content)


@dataclass
class Repository:
    private: bool
    commits: dict = field(default_factory=lambda: {EMPTY: {}})
    refs: dict = field(default_factory=lambda: {"main": EMPTY})

    def files(self, revision="main"):
        return self.commits[self.refs.get(revision, revision)]


class Refusal(Exception):
    """The status, and the hub's code for it."""


class Hub(ThreadingHTTPServer):
    """`faults` lists (part of a path, fault), each used once. A fault is a status, or one of:

    "drop" closes the connection, "hang" never answers, "lose" does the work and then drops, "corrupt" alters a file.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.objects, self.faults, self.requests = {}, {}, [], []
        self.closing, self.fault_headers = threading.Event(), {"Retry-After": "0"}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append((self.command, path))
        pending = next((each for each in hub.faults if each[0] in path), None)
        self.fault = pending and hub.faults.pop(hub.faults.index(pending))[1]
        if self.fault == "hang":
            hub.closing.wait()
        if self.fault in ("hang", "drop"):
            return
        try:
            status, content, headers = 200, *self.dispatch(path)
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

    do_GET = do_HEAD = do_POST = do_PUT = answer
    created = ""

    def dispatch(self, path):
        hub = self.server
        if isinstance(self.fault, int):
            raise Refusal(self.fault, "")
        if path.startswith("/objects/"):
            hub.objects[path.removeprefix("/objects/")] = self.body
            return {}, {}
        self.known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if path == "/api/validate-yaml":  # the client asks without a token
            if b"license: withdrawn" in self.body:
                raise Refusal(400, "license must be one of ours")
            return {}, {}
        if self.command in ("POST", "PUT") and not self.known:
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
        self.commit = self.repository.refs.get(revision or "main", revision)
        if self.commit not in self.repository.commits:
            raise Refusal(404, "RevisionNotFound")
        self.files = self.repository.commits[self.commit]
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
        files = dict(self.files)
        for line in map(json.loads, self.body.splitlines()):
            match line["key"], line["value"]:
                case "file", value:
                    files[value["path"]] = base64.b64decode(value["content"])
                case "lfsFile", value:
                    files[value["path"]] = self.server.objects[value["oid"]] + b"!" * (self.fault == "corrupt")
                case "deletedFile", value:
                    del files[value["path"]]
        commit = git_hash(self.commit.encode() + self.body)
        self.repository.commits[commit], self.repository.refs["main"] = files, commit
        return {"commitOid": commit, "commitUrl": f"{self.server.url}/{self.name}/commit/{commit}"}

    def on_tag(self):
        if (tag := json.loads(self.body)["tag"]) in self.repository.refs:
            raise Refusal(409, "Tag reference exists already")
        self.repository.refs[tag] = self.commit
        return {}

    def log_message(self, *_):
        pass
