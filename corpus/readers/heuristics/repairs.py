"""Repairs of what an export did to a text. Whatever a person might have typed stays as it is.

`ftfy` fixes mojibake and surrogates. It leaves the escapes that R and Python write, and its `decode_escapes` would
break a path such as `C:\\nuevo`, so those are decoded here.
"""

import ast
import json
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress

Repairs = dict[str, Callable[[str], str]]  # keyed by the description that the warning gives

SAMPLE_TEXTS = 2000  # a file's repairs are inferred from this many
FORMULA = re.compile(r"\s*[=+\-@]")  # the start of a cell that a spreadsheet would run
# Every escape and nearly all Spanish mojibake have one of these. Running ftfy on each tweet would triple reading time.
_MARKS_OF_DAMAGE = tuple("\\<ÂÃ√¬âðï‚\uf8ff")
_PYTHON_LITERAL = re.compile(r"""[bu](?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")""")
_CODE_POINTS = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})+")
_HEX_BYTES = re.compile(r"(?:\\x[89a-f][0-9a-f]){2,}")
_R_CODE_POINT = re.compile(r"<U\+((?:000[0-9A-F]|0010)?[0-9A-F]{4})>")
_R_BYTES = re.compile(r"<[c-f][0-9a-f]>(?:<(?:U\+00)?[89abAB][0-9a-fA-F]>)+")
# Only the last alternative is a line break. The others are a Windows path, an escaped backslash, and a quoted `\n`.
_LINE_BREAK = re.compile(
    r"""(?<!\w)(?:[A-Za-z]:(?!\\n(?![a-z]))|\\|\.\.?(?=\\[^nr])|%\w+%)\\\S+|\\\\|["'`]\\n["'`]|(?P<break>(?:\\r)?\\n)"""
)
_IN_PROSE = re.compile(r"(?<=\w )\\n(?=,? \w|\.?$)")


def may_be_damaged(text: str) -> bool:
    for mark in _MARKS_OF_DAMAGE:  # this is several times quicker than a regular expression
        if mark in text:
            return True
    return text.startswith(("b'", 'b"'))


def repair_text(text: str, repairs: Repairs, report: Callable[[str], None]) -> str:
    """Apply the file's `repairs` or, if it has none, those that one text can justify. Report each that changes it."""
    if not repairs and not may_be_damaged(text):
        return text
    for damage, repair in (repairs or _PER_TEXT_REPAIRS).items():
        if (fixed := repair(text)) != text:
            report(damage)
            text = fixed
    return text


def infer_repairs(texts: Sequence[str], labelled_copy: bool = False) -> Repairs:
    """Return a file's repairs in order, if its first texts together show damage that no single text proves."""
    texts = [text for text in texts if text]
    # A single quoted tweet with a backslash in it could have been typed.
    escaped = any("\\u" in text or ("\\" in text and len(texts) > 1) for text in texts)
    if escaped and all(_unquote_json(text) != text for text in texts):
        return {"JSON strings": _unquote_json} | _PER_TEXT_REPAIRS
    repairs: Repairs = {}
    breaks = sum(
        _decode_line_breaks(_IN_PROSE.sub("", text)).count("\n") for text in texts if _unquote_python(text) == text
    )
    if breaks >= max(2, len(texts) / 200) and not any("\n" in text for text in texts):
        repairs["line breaks written as \\n"] = _decode_line_breaks
    guarded = sum(_strip_formula_guard(text) != text and not text.endswith("'") for text in texts)
    if (labelled_copy or guarded > 1) and not any(map(FORMULA.match, texts)):
        repairs["an apostrophe put before = + - or @"] = _strip_formula_guard
    return _PER_TEXT_REPAIRS | repairs if repairs else {}


def fix_mojibake(text: str) -> str:
    """Fix UTF-8 that some program decoded as another encoding, as in `QuÃ©`."""
    if text.isascii() or not may_be_damaged(text):
        return text
    from ftfy import fix_encoding

    return fix_encoding(text)


def fix_surrogates(text: str) -> str:
    """Join the surrogate pairs of emoji, and replace a lone half. UTF-8 can hold neither."""
    try:
        text.encode()  # this is quicker than ftfy's own search
    except UnicodeEncodeError:
        from ftfy import fixes

        return fixes.fix_surrogates(text)
    return text


def _unquote_python(text: str) -> str:
    if _PYTHON_LITERAL.fullmatch(text) and (text[0] == "b" or "\\" in text):
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
            return value.decode() if isinstance(value, bytes) else value
    return text


def _unquote_json(text: str) -> str:
    with suppress(ValueError):
        return json.loads(text) if text.startswith('"') else text
    return text


def _decode_escapes(text: str) -> str:
    """Decode Unicode escapes in an ASCII text, unless they stand alone, as they do when a person writes about one."""
    if not text.isascii() or not re.search(r"\S\\[uUx]|\\U00|\\u[0-9a-f]{4}\w", text) or re.search(r"\b[A-Z]:\\", text):
        return text
    fixed = _HEX_BYTES.sub(
        _decode_hex_bytes, _CODE_POINTS.sub(lambda run: run[0].encode().decode("unicode_escape"), text)
    )
    return text if fixed == text else _decode_line_breaks(fixed)


def _decode_r_escapes(text: str) -> str:
    return _R_CODE_POINT.sub(lambda escape: chr(int(escape[1], 16)), _R_BYTES.sub(_decode_hex_bytes, text))


def _decode_hex_bytes(escapes: re.Match[str]) -> str:
    digits = "".join(re.findall(r"[0-9a-fA-F]{2}(?![0-9a-fA-F])", escapes[0]))
    with suppress(UnicodeDecodeError):
        return bytes.fromhex(digits).decode("utf-8", "surrogatepass")
    return escapes[0]


def _decode_line_breaks(text: str) -> str:
    return _LINE_BREAK.sub(lambda found: "\n" if found["break"] else found[0], text) if "\\n" in text else text


def _strip_formula_guard(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text, 1) else text


_PER_TEXT_REPAIRS: Repairs = {
    "Python's b'…'": _unquote_python,
    "escapes such as \\u00f1": _decode_escapes,
    "R's escapes such as <U+2764>": _decode_r_escapes,
    "doubly encoded letters such as Ã±": fix_mojibake,
}
