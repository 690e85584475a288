from .checkpoint_index import CHECKPOINTS as CHECKPOINTS  # noqa # MOVED
from .checkpoint_index import INDEX as INDEX  # noqa # MOVED
from .checkpoint_index import list_checkpoints as kept_checkpoints  # noqa # MOVED
