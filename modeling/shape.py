from .config import Architecture as Architecture  # noqa # MOVED
from .config import EncoderConfig as Shape  # noqa # MOVED
from .config import MemoryConfig as MemoryShape  # noqa # MOVED
