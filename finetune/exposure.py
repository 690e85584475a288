from .contamination import HeldOutPredictions as HeldOut  # noqa # MOVED
from .contamination import SeenData as Exposure  # noqa # MOVED
from .contamination import SplitRows as Rows  # noqa # MOVED
