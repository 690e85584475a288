from ..corpus.labels.validation import validate_classes as check_classes  # noqa # MOVED
