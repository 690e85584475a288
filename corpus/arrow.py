"""Saving through `datasets` so that equal rows give equal bytes."""

from pathlib import Path

from datasets import Dataset, disable_progress_bars

from ..core.files import checksum, digest, read_json, write_json


def save(rows: Dataset, folder: Path) -> None:
    disable_progress_bars()
    rows.save_to_disk(folder, max_shard_size="2GB")
    # The library's own fingerprint depends on paths and times, and would make every dependant look stale.
    content = digest([checksum(shard) for shard in sorted(folder.glob("*.arrow"))])[:16]
    write_json(folder / "state.json", read_json(folder / "state.json") | {"_fingerprint": content})
