"""From probabilities to an answer."""

Scores = dict[str, float]  # the probability of each label


def most_probable(scores: Scores) -> str:
    return max(scores, key=scores.__getitem__)
