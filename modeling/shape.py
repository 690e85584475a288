from .config import Architecture as Architecture  # MOVED
from .config import EncoderConfig as Shape  # noqa # MOVED
from .config import MemoryConfig as MemoryShape  # noqa # MOVED
