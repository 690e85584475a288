"""Limits far above real use, so that a damaged or hostile file is refused before it fills the memory or the disk."""

RECORD_SIZE = 1 << 25  # characters in a line, a row or an object; a page of 500 tweets has about 2 million
NESTING = 200  # levels of JSON or XML; a quoted retweet has about 10
ARCHIVE_DEPTH = 4  # layers of archives and compression; a tar.gz of bz2 files has 3
COMPRESSION_RATIO = 250  # unpacked bytes for each packed byte; tweets stay under 30
RATIO_EXEMPT_BYTES = 1 << 26  # a file that unpacks to less may have any ratio
LINES_PER_BYTE = 4  # of a packed file, since even blank lines take time; tweets stay under 0.1
EXEMPT_LINES = 1 << 21  # a file that unpacks to fewer may have any number for each byte
REREAD_LINES = 1 << 20  # lines that are parsed again because a quote before them never closed
SHEET_ROWS = 1 << 20  # Excel's own limit

TOO_LONG = f"a record is longer than the limit of {RECORD_SIZE:,} characters"
TOO_DEEP = f"it is nested deeper than the limit of {NESTING} levels"
