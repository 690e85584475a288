from .networks import classifier_from_encoder as classifier_on  # noqa # MOVED
from .networks import label_maps as label_names  # noqa # MOVED
from .networks import without_attention_dropout as without_attention_dropout  # MOVED
