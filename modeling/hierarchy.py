from .lstm import AttentiveLstm as LstmLevel  # noqa # MOVED
from .lstm import run_lstm as through_lstm  # noqa # MOVED
