from .domain_shift import FOLDS as FOLDS  # noqa # MOVED
from .domain_shift import char_ngram_vectors as wording  # noqa # MOVED
from .domain_shift import domain_margins as resemblance  # noqa # MOVED
from .domain_shift import domain_shift as strangeness  # noqa # MOVED
from .domain_shift import sample_texts as sampled  # noqa # MOVED
