from .checkpoint_index import CHECKPOINTS as CHECKPOINTS  # MOVED
from .checkpoint_index import INDEX as INDEX  # MOVED
from .checkpoint_index import list_checkpoints as kept_checkpoints  # noqa # MOVED
