import pytest
from torch.nn import functional as F


@pytest.fixture(autouse=True)
def restore_linear(monkeypatch):
    """ZeRO stage 3 replaces `F.linear` with a slower function for good, which would slow every later test."""
    monkeypatch.setattr(F, "linear", F.linear)
