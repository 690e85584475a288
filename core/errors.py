"""Errors that the user reads: one message, no traceback, and an exit status."""

import difflib
import errno
import os
import re
from collections.abc import Iterable


class Failure(Exception):
    """The work could not be done, for a reason that the message explains."""

    exit_status = 1


class UserError(Failure):
    """A mistake in a recipe, a file or a command. The message names the place and the remedy."""

    exit_status = 2


class OutOfMemory(Failure):
    """A GPU ran out of memory. The micro-batch has been halved, so the ranks can be started again."""


class Stopped(Failure):
    """The work ended early on request, and the same command continues it."""

    exit_status = 75


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of `choices`, or lists them when none is near."""
    known = sorted(choices)
    if nearest := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(known)}." if known else ""


def listed(names: Iterable[object]) -> str:
    """Join names for a message, shortening a long list and long names."""
    shown = [str(name)[:40] for name in names]
    return ", ".join(shown[:12]) + (f" and {len(shown) - 12:,} more" if len(shown) > 12 else "")


def how_to_name(field: str) -> str:
    """Return the option and the recipe key by which a user names the column of a field."""
    return f"--column {field}=NAME (in a recipe, columns)"


def lack_of_space(error: BaseException | None) -> str | None:
    """Return the system's message for a full disk or quota, if that is what caused `error`."""
    # The text is matched because Arrow, DuckDB, safetensors and tokenizers each wrap the errno in their own type.
    phrases = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]
    while error is not None:
        if phrase := next((phrase for phrase in phrases if phrase in str(error)), None):
            return phrase
        if isinstance(error, OSError) and re.search(r"\d+ requested and \d+ written", str(error)):  # numpy's message
            return phrases[0]
        error = error.__cause__ or error.__context__
    return None
