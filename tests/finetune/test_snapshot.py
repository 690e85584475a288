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
