from ..api.streams import Numbering, PassedOver, batches_of, can_be_read_twice, standard_input  # noqa # MOVED
