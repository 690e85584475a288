"""A shared task's submission: the layout that a dataset keeps for it, and the files of answers in that layout."""

import csv
import io
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from ..core.files import read_json, write_json
from .readers import Record
from .readers.archives import open_sources
from .readers.delimited import DelimitedGrid
from .readers.formats import open_grid
from .readers.layout import FileLayout
from .settings import DatasetSettings
from .sheets.writing import escape_formula

SUBMISSION = "submission"  # the name of a classifier's folder of answers, of their zip, and of a dataset's layout


@dataclass(frozen=True)
class SubmissionLayout:
    """How to write the answers for a test split. The default is `id<TAB>label`, without a header."""

    name: str = "{variant}.tsv"
    delimiter: str = "\t"
    header: list[str] = field(default_factory=list)
    fields: list[str] = field(default_factory=lambda: ["id", "label"])
    codes: dict[str, str] = field(default_factory=dict)  # by a label's name, how the files spell it
    contexts: list[str] = field(default_factory=list)  # of each test row, if they are among the fields

    @classmethod
    def for_dataset(cls, settings: DatasetSettings, test: Sequence[Record]) -> "SubmissionLayout":
        """Return the layout of the gold files or else of the test files, as far as the settings give no other."""
        wanted, paths = settings.submission, settings.gold or [path for each in settings.test.values() for path in each]
        if wanted.header is None:
            layout = _common_layout(map(Path, paths), replace(settings.layout(), or_usual=True))
        else:
            layout = cls(header=wanted.header, fields=["id", *["context"] * (len(wanted.header) == 3), "label"])
        if wanted.name:
            layout = replace(layout, name=wanted.name, delimiter="," if wanted.name.endswith(".csv") else "\t")
        # Of several labels that were given one name, the one that is spelt so stands for all, or else the first.
        pairs = sorted(settings.label_names.items(), key=lambda pair: (pair[0] != pair[1], pair[0]), reverse=True)
        contexts = [record.context or "" for record in test] if "context" in layout.fields else []
        return replace(layout, codes={name: code for code, name in pairs}, contexts=contexts)

    def save(self, dataset: Path) -> None:
        if self != SubmissionLayout():
            write_json(dataset / f"{SUBMISSION}.json", asdict(self))

    @classmethod
    def load(cls, dataset: Path) -> Self:
        return cls(**read_json(path)) if (path := dataset / f"{SUBMISSION}.json").exists() else cls()

    def write(self, ids: Sequence[str], labels: Sequence[str], variants: Mapping[str, list[int]], parent: Path) -> None:
        """Write a folder with a file for the rows of each variant, and a zip of those files."""
        codes = [self.codes.get(label, label) for label in labels]
        columns = {"id": ids, "label": codes, "context": list(map(escape_formula, self.contexts))}
        (folder := parent / SUBMISSION).mkdir()
        with zipfile.ZipFile(folder.with_suffix(".zip"), "w") as archive:
            for variant, rows in variants.items():
                name = self.name.replace("{variant}", variant)
                content = self._table([columns[each][row] for each in self.fields] for row in rows)
                (folder / name).write_bytes(content)
                # A bare ZipInfo has a fixed date, so the same answers give the same bytes.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

    def _table(self, rows: Iterable[list[str]]) -> bytes:
        text = io.StringIO()
        csv.writer(text, delimiter=self.delimiter, lineterminator="\n").writerows(filter(None, [self.header, *rows]))
        return text.getvalue().encode()


def _common_layout(paths: Iterable[Path], layout: FileLayout) -> SubmissionLayout:
    """Return the columns of ids, contexts and labels that all these tables are headed with, or else the default."""
    common = None
    for source in (source for path in paths for source in open_sources(path, layout)):
        with open_grid(source) as grid:
            if not isinstance(grid, DelimitedGrid) or not grid.table.header:
                return SubmissionLayout()
            columns = grid.table.columns
            fields = sorted(columns.keys() & {"id", "context", "label"}, key=columns.__getitem__)
            name = "{variant}.tsv" if grid.delimiter == "\t" else "{variant}.csv"
            found = SubmissionLayout(name, grid.delimiter, [grid.names[columns[each]] for each in fields], fields)
        if not {"id", "label"} <= set(fields) or found != (common := common or found):
            return SubmissionLayout()
    return common or SubmissionLayout()
