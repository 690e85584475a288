from .planning import TYPICAL_LENGTH as USUAL_LENGTH  # noqa # MOVED
from .planning import count_parameters as parameters  # noqa # MOVED
from .planning import estimate as estimate  # MOVED
