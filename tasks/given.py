"""Labels as files give them, before a task has read them. The readers import this, so it needs no numpy."""

import re
from typing import TYPE_CHECKING

from ..core.errors import UserError
from ..corpus.labels.raw import ONE_LABEL_HINT as ONE_LABEL  # noqa # MOVED
from ..corpus.labels.raw import LabelColumns as Columns  # noqa # MOVED
from ..corpus.labels.raw import Votes  # noqa # MOVED
from ..corpus.labels.raw import has_spans as is_marks  # noqa # MOVED
from ..corpus.labels.raw import majority_vote as majority  # noqa # MOVED

if TYPE_CHECKING:
    from .task import Labelled

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?%?")


def refuse_marks(record: "Labelled") -> None:
    if is_marks(record.label):
        raise UserError(f"{record.place}: the label marks parts of the text. For that, set task: tagging.")
