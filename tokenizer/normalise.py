from .normalizer import LINK_TO_NEXT_SPACE  # noqa # MOVED
from .normalizer import MENTION  # noqa # MOVED
from .normalizer import build_normalizer as normaliser  # noqa # MOVED
from .normalizer import build_pre_tokenizer as word_splitter  # noqa # MOVED
