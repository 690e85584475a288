from .sheet import Labeller  # noqa # MOVED
from .sheet import labelled_sheet as sheet_from  # noqa # MOVED
