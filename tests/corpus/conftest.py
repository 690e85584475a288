import json

import pytest

from tuitbert.pipeline.api.predicting import peek


@pytest.fixture
def write(tmp_path):
    """Return a function that writes files in a new folder, and returns it. A list is written as JSON lines."""

    def write(files):
        folder = tmp_path / f"files-{len([*tmp_path.iterdir()])}"
        for name, content in files.items():
            text = "\n".join(map(json.dumps, content)) if isinstance(content, list) else content
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, newline="")
        return folder

    return write


@pytest.fixture
def shown(write):
    """Return a function that gives one field, or several, of all that `peek` shows of a file or of a few."""

    def shown(content, *fields, name="a", **options):
        path = write(content) if isinstance(content, dict) else write({name: content}) / name
        rows = [tuple(map(row.get, fields)) for row in peek(path, everything=True, **options)]
        return rows if len(fields) > 1 else [value for (value,) in rows]

    return shown
