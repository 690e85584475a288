"""Saving and restoring the state of a fine-tuning run."""

import torch
from torch import nn

from tuitbert.finetune.snapshot import Snapshot


def test_the_first_releases_snapshot_of_another_architecture_is_restored(tmp_path):
    then = nn.ModuleDict({"stock": nn.Linear(2, 2)})
    now = nn.ModuleDict({"model": nn.ModuleDict({"stock": nn.Linear(2, 2)})})
    saved = Snapshot(step=3, best_weights={"stock.bias": torch.ones(2)})
    saved.save(tmp_path / "snapshot", then, torch.optim.AdamW(then.parameters()))
    restored = Snapshot.restore(tmp_path / "snapshot", now, torch.optim.AdamW(now.parameters()))
    assert (restored.step, list(restored.best_weights)) == (3, ["model.stock.bias"])
    assert torch.equal(now.model.stock.weight, then.stock.weight)


def test_buffers_are_restored(tmp_path):
    before, after = nn.BatchNorm1d(2), nn.BatchNorm1d(2)
    before(torch.randn(5, 2))
    Snapshot().save(tmp_path / "snapshot", before, torch.optim.AdamW(before.parameters()))
    Snapshot.restore(tmp_path / "snapshot", after, torch.optim.AdamW(after.parameters()))
    torch.testing.assert_close(after.state_dict(), before.state_dict())


def test_the_loss_scale_is_restored_only_if_one_was_saved(tmp_path):
    network = nn.Linear(2, 2)
    optimizer = torch.optim.AdamW(network.parameters())
    for saved, expected in ((torch.amp.GradScaler("cpu", init_scale=64.0), 64), (None, 2**16)):
        Snapshot().save(tmp_path / "snapshot", network, optimizer, saved)
        Snapshot.restore(tmp_path / "snapshot", network, optimizer, scaler := torch.amp.GradScaler("cpu"))
        assert scaler.get_scale() == expected
