"""The vectors that are kept by text."""

import numpy as np
import pytest

from tuitbert.inference import vector_cache
from tuitbert.inference.vector_cache import FILE, VectorCache


@pytest.fixture
def computed_for(tmp_path):
    """Return a function that asks for vectors, checks them, and returns the texts that had to be computed."""

    def vectors(texts, contexts):
        return np.array([[len(text), len(context or "")] * 100 for text, context in zip(texts, contexts, strict=True)])

    def computed_for(texts, context=None, network="a"):
        computed, contexts = [], [context] * len(texts)
        found = VectorCache(tmp_path, network).vectors(
            texts, contexts, lambda *new: computed.extend(new[0]) or vectors(*new)
        )
        assert np.array_equal(found, vectors(texts, contexts))
        return computed

    return computed_for


def test_a_text_is_computed_once_for_each_network_and_context(computed_for):
    assert computed_for(["uno", "cuatro", "uno"]) == ["uno", "cuatro"]
    assert computed_for(["cuatro", "cinco", "uno"]) == ["cinco"]
    assert computed_for(["uno"], context="tema") == computed_for(["uno"], network="b") == ["uno"]


def test_what_was_used_longest_ago_makes_room(computed_for, tmp_path, monkeypatch):
    monkeypatch.setattr(vector_cache, "MAX_BYTES", 100_000)
    for batch in range(15):
        computed_for(["siempre", *(f"{batch} {row}" for row in range(20))])
    assert (tmp_path / FILE).stat().st_size < 150_000
    assert computed_for(["siempre", "14 0", "0 0"]) == ["0 0"]


def test_a_damaged_vector_or_file_is_computed_again(computed_for, tmp_path):
    computed_for(["uno", "cuatro"])
    file, three = tmp_path / FILE, np.float32(3).tobytes()
    file.write_bytes(file.read_bytes().replace(three, np.float32(9).tobytes(), 1))
    assert computed_for(["uno", "cuatro"]) == ["uno"]
    file.write_bytes(b"not a database" * 99)
    assert [computed_for(["uno"]) for _ in range(2)] == [["uno"], []]
