"""Label the texts of a CSV file or an Excel workbook with the model in this folder, and write a labelled copy.

    uv run label.py tweets.xlsx -o labelled.xlsx

`uv run` and `pipx run` install what the comment above lists. Otherwise install that with pip, and use `python`.
"""

import argparse
import csv
import io
import json
import os
import re
import runpy
import unicodedata
import zipfile
from contextlib import chdir
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Otherwise ONNX Runtime reports its use as it is imported.

import numpy as np
import openpyxl
from onnxruntime import InferenceSession
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from tokenizers import Tokenizer

FOLDER = Path(__file__).resolve().parent
HEADINGS = {
    "text": "fulltext text texto tweettext tweet tuit content contenido message mensaje comment comentario",
    "context": "context contexto topic tema",
}
Rows = list[list[Any]]


def answers(texts: list[Any], config: dict[str, Any]) -> tuple[list[str], Rows]:
    """Return the headings to add, and the cells for each text, or pair of a text and its context."""
    if config["architectures"][0].endswith("ForTokenClassification"):
        with chdir(FOLDER):
            spans_in = runpy.run_path("spans.py")["spans_in"]
        found = (("{text} [{label} {start}-{end}]".format(**span) for span in spans_in(text)) for text in texts)
        return ["spans"], [["; ".join(spans)] for spans in found]
    model, tokenizer = InferenceSession(FOLDER / "onnx/model.onnx"), Tokenizer.from_file(str(FOLDER / "tokenizer.json"))
    tokenizer.encode_special_tokens = True  # A "[SEP]" that someone typed is only text.
    rows = []
    for number, text in enumerate(texts, 1):
        ids = np.array([tokenizer.encode(*text).ids if isinstance(text, tuple) else tokenizer.encode(text).ids])
        rows.append(np.array(model.run(["logits"], {"input_ids": ids, "attention_mask": np.ones_like(ids)}))[0, 0])
        if number % 1000 == 0:
            print(f"{number:,} of {len(texts):,} texts", flush=True)
    logits, labels = np.array(rows, np.float64), [config["id2label"][str(at)] for at in range(len(rows[0]))]
    if config["problem_type"] == "regression":
        return ["value"], [[float(f"{value:.7g}")] for [value] in logits]
    if config["problem_type"] == "multi_label_classification":
        heading, scores = "labels", np.exp(-np.logaddexp(0, -logits))
        chosen = ["; ".join(label for label, logit in zip(labels, row, strict=True) if logit > 0) for row in logits]
    else:
        heading, scores = "label", np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        chosen = [labels[row.argmax()] for row in logits]
    cells = [[answer, *row] for answer, row in zip(chosen, scores.round(6).tolist(), strict=True)]
    return [heading, *(f"p_{label}" for label in labels)], cells


def plain(heading: object) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFD", str(heading or "")).lower())


def find_column(rows: Rows, field: str, name: str | None) -> tuple[int, int]:
    """Return the row of the header, which may lie below a title, and the column that holds a field."""
    for number, row in enumerate(rows[:20]):
        for wanted in [plain(name)] if name else HEADINGS[field].split():
            if wanted in (headings := list(map(plain, row))):
                return number, headings.index(wanted)
    raise ValueError(f"there is no column of {field} among {rows[0] if rows else []}. Name it with --{field} HEADING")


def read_csv(path: Path, encoding: str | None) -> tuple[Rows, str, str]:
    """Return the rows, the delimiter and the encoding."""
    content = path.read_bytes()
    marked = {b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16", b"\xef\xbb": "utf-8-sig"}.get(content[:2])
    is_utf8 = content.decode(errors="ignore").encode() == content
    text = content.decode(encoding := encoding or marked or ("utf-8" if is_utf8 else "cp1252"))
    delimiter = max(",;\t", key=re.sub(r'"[^"]*"', "", text.lstrip()).partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    try:
        rows = list(reader)
    except csv.Error:
        raise ValueError(f"line {reader.line_num} has a stray quotation mark. Save the table as xlsx") from None
    for number, row in enumerate(rows, 1):
        lines = [line for cell in row for line in cell.splitlines()[1:-1]]
        holds_rows = len(row) > 1 and lines and all(line.count(delimiter) == len(row) - 1 for line in lines)
        if any(row[len(next(filter(None, rows))) :]) or (holds_rows and len(lines) > 1):
            raise ValueError(f"row {number} does not fit the header. Look there for a stray {delimiter} or quote")
    return rows, delimiter, encoding


def read_workbook(path: Path, name: str | None) -> tuple[Any, Rows]:
    """Return the worksheet, and its rows with each formula's result."""
    book, results = openpyxl.load_workbook(path), openpyxl.load_workbook(path, data_only=True)
    names = [each.title for each in book.worksheets if each.sheet_state == "visible" and each.max_row > 1]
    if name not in names and (name or len(names) != 1):
        raise ValueError(f"choose one of the worksheets {names} with --sheet NAME")
    sheet = book[name or names[0]]
    pairs = (zip(*rows, strict=True) for rows in zip(results[sheet.title].values, sheet.values, strict=True))
    return sheet, [[written if result is None else result for result, written in row] for row in pairs]


def write_workbook(path: Path, sheet: Any, rows: Rows, added: dict[int, list[Any]]) -> None:
    """Add the cells to a copy of `sheet`, or without one write a new workbook. No text becomes a formula."""
    target: Any = sheet or openpyxl.Workbook().active
    width = max(map(len, rows))
    for number, row in enumerate(rows):
        for column, value in [*enumerate([] if sheet else row), *enumerate(added.get(number, []), width)]:
            value = ILLEGAL_CHARACTERS_RE.sub("", value) if isinstance(value, str) else value
            target.cell(number + 1, column + 1, value).data_type = "s" if isinstance(value, str) else "n"
    for cell in (cell for each in target.parent.worksheets for row in each.iter_rows() for cell in row):
        if isinstance(cell.value, int) and abs(cell.value) >= 10**15:  # As a number, a long id would be rounded.
            cell.value = str(cell.value)
    target.parent.save(path)


def write_csv(path: Path, rows: Rows, added: dict[int, list[Any]], delimiter: str, encoding: str) -> None:
    def written(cell: Any) -> Any:
        if isinstance(cell, float):
            return np.format_float_positional(cell, trim="-").replace(".", "," if delimiter == ";" else ".")
        # The apostrophe keeps a spreadsheet from running the text as a formula.
        return f"'{cell}" if re.match(r"\s*(?![-+]?[\d.,]+$)[=+\-@]", str(cell)) else cell

    width, text = max(map(len, rows)), io.StringIO()
    padded = (row + [None] * (width - len(row)) + added[at] if at in added else row for at, row in enumerate(rows))
    csv.writer(text, delimiter=delimiter).writerows(map(written, row) for row in padded)
    path.write_bytes(text.getvalue().encode(encoding))


def label(options: argparse.Namespace) -> int:
    """Write the labelled copy, and return the number of texts."""
    config = json.loads((FOLDER / "config.json").read_bytes())
    sheet, delimiter, encoding = None, ",", "utf-8-sig"
    if zipfile.is_zipfile(options.input):
        sheet, rows = read_workbook(options.input, options.sheet)
    else:
        rows, delimiter, encoding = read_csv(options.input, options.encoding)
    header, column = find_column(rows, "text", options.text)
    context = (
        find_column(rows[header : header + 1], "context", options.context)[1] if config.get("reads_context") else None
    )
    texts = {}
    for number, row in enumerate(rows[header + 1 :], header + 1):
        text, second = (str(dict(enumerate(row)).get(at) or "").strip() for at in (column, context))  # type: ignore
        if text:
            texts[number] = (text, second) if second else text
        if sheet and sheet.cell(number + 1, column + 1).value == text:  # A library may have stored "=)" as a formula.
            sheet.cell(number + 1, column + 1).data_type = "s"
    if not texts:
        raise ValueError("its column of text is empty")
    headings, cells = answers(list(texts.values()), config)
    taken = set(map(plain, rows[header]))
    headings[0] = f"predicted_{headings[0]}" if taken & {headings[0], "label", "etiqueta"} else headings[0]
    added = {header: headings} | dict(zip(texts, cells, strict=True))
    if options.output.suffix.lower() == ".xlsx":
        write_workbook(options.output, sheet, rows, added)
    else:
        write_csv(options.output, rows, added, delimiter, encoding)
    return len(texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("input", type=Path, help="a CSV file or a workbook, with a header")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the copy to write: .csv or .xlsx")
    parser.add_argument("--text", metavar="HEADING", help="the column of the texts, if it has an unusual name")
    parser.add_argument("--context", metavar="HEADING", help="the column of the contexts, for a model that reads them")
    parser.add_argument("--sheet", metavar="NAME", help="the worksheet, if there are several")
    parser.add_argument("--encoding", help="of a CSV file that is not UTF-8, UTF-16 or Windows-1252")
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")
    options = parser.parse_args()
    output = options.output
    if output.suffix.lower() not in (".csv", ".tsv", ".xlsx") or not output.parent.is_dir():
        parser.exit(2, f"error: {output} must end in .csv or .xlsx, and be in a folder that exists.\n")
    try:
        if output.exists() and (not options.force or output.samefile(options.input)):
            parser.exit(
                2, f"error: {output} exists already. Choose another name or, unless it is the input, --force.\n"
            )
        print(f"Labelled {label(options):,} texts in {output}.")
    except (OSError, ValueError, LookupError) as error:
        parser.exit(2, f"error: {options.input}: {error}.\n")


if __name__ == "__main__":
    main()
