from .highlighting import Highlight as Stretch  # noqa # MOVED
from .highlighting import attribution_methods as methods_of  # noqa # MOVED
from .highlighting import highlights as stretches  # noqa # MOVED
