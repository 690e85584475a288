import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tuitbert.core.stateless_random import permute, uniform


@given(st.integers(1, 3000), st.integers(0, 2**32))
def test_a_shuffle_is_a_permutation(size, key):
    assert sorted(permute(np.arange(size), size, key)) == list(range(size))


def test_a_shuffle_mixes_and_depends_on_its_key():
    first, second = (permute(np.arange(10_000), 10_000, key) for key in (1, 2))
    for other in (np.arange(10_000), second, np.roll(first, 1)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.04


def test_a_huge_shuffle_is_read_in_place():
    assert permute(np.array([0, 10**12 - 1]), 10**12, 0).max() < 10**12


def test_uniform_numbers_fill_the_interval_evenly():
    counts, _ = np.histogram(uniform(7, np.arange(100_000)), bins=10, range=(0, 1))
    assert np.abs(counts - 10_000).max() < 400
