from .serialization import load_tokenizer  # noqa # MOVED
from .serialization import continuation_mask as continues_word  # noqa # MOVED
