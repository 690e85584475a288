import resource

import numpy as np
import pytest

from support import context_in
from tuitbert.core.array_cache import ArrayCache
from tuitbert.core.distributed import init_distributed
from tuitbert.core.errors import Stopped, lack_of_space
from tuitbert.core.settings import TrainingResources

NAMES = ["1", "2", "3"]
DAMAGE = {
    "zeroed": lambda content: content[:128] + bytes(800) + content[928:],
    "cut short": lambda content: content[:500],
    "emptied": lambda content: b"",
    "without a checksum": lambda content: content[:-32],
}


def block(name):
    return np.full(2000, float(name))


@pytest.fixture
def cache(tmp_path):
    with init_distributed(context := context_in(tmp_path), TrainingResources()):
        yield ArrayCache(tmp_path / "cache", context)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_block_is_computed_again(cache, damage):
    cache.fill(NAMES, block, "")
    file = cache.folder / "2.npy"
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert cache.missing(NAMES) == ["2"]
    cache.fill(["2"], block, "")
    assert np.array_equal(cache.load("2"), block("2")) and np.array_equal(cache.load("2", mapped=True), block("2"))


def test_a_stop_keeps_the_finished_blocks(cache):
    cache.context.signalled = True
    with pytest.raises(Stopped):
        cache.fill(NAMES, block, "")
    assert cache.missing(NAMES) == ["2", "3"]


def test_a_full_disk_is_recognised_and_leaves_no_part_of_a_block(cache):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (6000, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            cache.fill(NAMES, block, "")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert lack_of_space(caught.value) and not list(cache.folder.iterdir())
