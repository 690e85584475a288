from ..corpus.labels.raw import ONE_LABEL_HINT as ONE_LABEL  # noqa # MOVED
from ..corpus.labels.raw import LabelColumns as Columns  # noqa # MOVED
from ..corpus.labels.raw import Votes  # noqa # MOVED
from ..corpus.labels.raw import has_spans as is_marks  # noqa # MOVED
from ..corpus.labels.raw import majority_vote as majority  # noqa # MOVED
