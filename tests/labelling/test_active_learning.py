"""Uncertainty sampling and the search for label issues."""

import numpy as np

from tuitbert.labelling.active_learning import diverse_subset, find_label_issues, rank_by_margin

PROBABILITIES = np.array([[0.9, 0.1], [0.45, 0.55], [0.3, 0.7], [0.02, 0.98]])


def test_the_smallest_margin_comes_first():
    assert rank_by_margin(PROBABILITIES).tolist() == [1, 2, 0, 3]


def test_only_labels_that_are_far_less_likely_than_another_are_issues():
    assert find_label_issues(PROBABILITIES, np.array([1, 0, 0, 0])) == [3, 0]


def test_each_cluster_gives_its_first_row_and_identical_rows_fill_the_count():
    assert diverse_subset(np.array([[0.0], [0.1], [5], [5.1], [9]]), 3) == [0, 2, 4]
    assert diverse_subset(np.zeros((4, 1)), 3) == [0, 1, 2]
