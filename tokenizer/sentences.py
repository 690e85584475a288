from .sentence_pairs import split_sentence_pair as split_in_two  # noqa # MOVED
from .sentence_pairs import strip_leading_mentions as without_leading_mentions  # noqa # MOVED
