"""The estimators of the classification methods. The table that names them is in `classify.settings`."""

from ..settings import METHODS as METHODS  # MOVED
from ..settings import methods_taking as methods_with  # noqa # MOVED
