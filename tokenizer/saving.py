from .serialization import TOKENIZER_FILE as BACKEND_FILE  # noqa # MOVED
from .serialization import TOKENIZER_CONFIG_FILE as CONFIG_FILE  # noqa # MOVED
from .serialization import GENERIC_CLASS  # noqa # MOVED
from .serialization import copy_for_pretraining  # noqa # MOVED
from .serialization import save_pretrained_tokenizer as save_beside_model  # noqa # MOVED
