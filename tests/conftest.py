# ruff: noqa: E402
from hub import TOKEN, stand_in

# Before anything imports the hub's client, so that no test can write to a real hub.
stand_in()

import gc
import os
import shutil
import sys

# Before any fixture or import can choose a device. The checks of a GPU are `doctor`'s.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
gc.disable()  # until the tests are collected, since the imports make millions of objects that stay

import pytest
import torch
from filelock import FileLock
from huggingface_hub import close_session, constants
from hypothesis import settings
from torch.nn import functional as F

from support import CLASSIFIER, DATA_STAGES, ENCODER, Project, install_wheel
from tuitbert.core.stage import WORKER_ENVIRONMENT

LINEAR = F.linear
SLOW_FIXTURES = {"built", "project", "demo"}
SLOW_FILES = {"test_cluster", "test_release", "test_layout", "test_counts", "test_doctor"}
LONGEST_FILES = [
    "test_cluster",
    "test_zero",
    "test_chance",
    "test_methods",
    "test_release",
    "test_publish",
    "test_layout",
]

settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    if stand_in().url != constants.ENDPOINT:
        raise pytest.UsageError("A plug-in imported huggingface_hub before it was aimed at the stand-in.")
    # One thread everywhere: results are then comparable bit for bit, and parallel tests do not fight for cores.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    # And fp32 with the same kernels on every processor: one with AVX-512 might otherwise choose bf16 or oneDNN.
    os.environ["ATEN_CPU_CAPABILITY"] = "avx2"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of commands would compile the source
    sys.dont_write_bytecode = False
    # The workers of xdist, which start after this, train too, and so need the allocator's settings.
    os.environ.update({name: value for name, value in WORKER_ENVIRONMENT.items() if name.startswith("MALLOC_")})


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A quick test needs no trained project, cluster or browser. The longest files start first, to end together."""
    items.sort(key=lambda item: [*LONGEST_FILES, item.path.stem].index(item.path.stem))
    for item in items:
        if not SLOW_FIXTURES & set(item.fixturenames) and item.path.stem not in SLOW_FILES:
            item.add_marker("quick")


def pytest_collection_finish():
    gc.freeze()  # DeepSpeed collects garbage many times a run, and would walk every imported module each time
    gc.enable()


@pytest.fixture(autouse=True)
def undo_what_pretraining_leaves(monkeypatch):
    """Users' stages have processes of their own, but many tests run one in this process."""
    monkeypatch.delenv("LOCAL_RANK", raising=False)  # accelerate would look for the other ranks
    monkeypatch.setattr(F, "linear", LINEAR)  # ZeRO stage 3 replaces it with a slower function for good


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The stand-in, empty, with a token that it accepts and a cache of this test's own."""
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hf"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hf"))
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr("tuitbert.publishing.retries.FIRST_PAUSE", 0.0)
    stand_in().reset()
    yield stand_in()
    stand_in().reset()
    close_session()


@pytest.fixture(scope="session")
def build_once(tmp_path_factory, worker_id):
    """Return a function that builds a named project once for all the workers."""
    base = tmp_path_factory.getbasetemp()
    shared = base if worker_id == "master" else base.parent

    def build_once(name, build):
        project, finished = Project(shared / name), shared / f"{name}.finished"
        with FileLock(shared / f"{name}.lock"):
            if not finished.exists():
                project.folder.mkdir(exist_ok=True)
                build(project)
                finished.touch()
        return project

    return build_once


@pytest.fixture(scope="session")
def built(build_once):
    """A project with a tiny encoder and classifier. Only read it; to write, use `project`."""
    stages = {**DATA_STAGES, "encoder": ENCODER, "classifier": CLASSIFIER}
    return build_once("built", lambda project: project.write(**stages).run())


@pytest.fixture(scope="session")
def wheel(build_once):
    """A folder with a copy of the source in `source`, and the wheel built from it unpacked in `installed`."""
    return build_once("wheel", lambda project: install_wheel(project.folder)).folder


@pytest.fixture(scope="session")
def demo(build_once, wheel):
    """A project in which the installed wheel has run `tuitbert run demo`. Copy it before writing."""
    return build_once("demo", lambda project: Project(project.folder, python_path=wheel / "installed")("run", "demo"))


@pytest.fixture
def project(built, tmp_path):
    """A copy of `built`, which also shows that a store works after it is moved."""
    return Project(shutil.copytree(built.folder, tmp_path / "project"))
