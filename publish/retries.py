"""Living with a hub that fails. Its client retries only some requests, and waits for an answer for ever."""

import json
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from huggingface_hub import constants, get_token, set_client_factory
from huggingface_hub.errors import HfHubHTTPError, HTTPError, OfflineModeIsEnabled
from huggingface_hub.utils._http import default_client_factory

from ..core.errors import Failure, UserError
from ..core.progress import warn

T = TypeVar("T")

ATTEMPTS = 5
FIRST_PAUSE, LONGEST_PAUSE, SILENCE_SECONDS = 1.0, 120.0, 60.0
LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write."


def require_token() -> None:
    if not get_token():
        raise UserError(f"No hub token was found. {LOG_IN}")


def persistently(attempt: Callable[[], T], repo_id: str) -> T:
    set_client_factory(_impatient_client)
    problem = ""
    for number in range(1, ATTEMPTS + 1):
        try:
            return attempt()
        except Failure:
            raise
        except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
            problem, asked_pause = _passing_problem(error, repo_id)
        if number < ATTEMPTS:
            pause = min(LONGEST_PAUSE, max(asked_pause, FIRST_PAUSE * 2 ** (number - 1)))
            warn(f"the hub failed with {problem}; trying again in {pause:g} s.")
            time.sleep(pause)
    raise Failure(f"The hub failed {ATTEMPTS} times, last with {problem}. The same command goes on safely.")


def _passing_problem(error: Exception, repo_id: str) -> tuple[str, float]:
    """What went wrong and how long the hub asks us to wait. Raises if trying again would not help."""
    causes = list(_causes(error))
    if any(isinstance(cause, OfflineModeIsEnabled) for cause in causes):
        raise UserError("HF_HUB_OFFLINE is set. Publish from a machine with a network, without it.") from None
    if "xet-write-token" in str(error) and not constants.HF_HUB_DISABLE_XET:
        # The client does not fall back by itself on a hub that has no Xet storage.
        constants.HF_HUB_DISABLE_XET = True
        return "no Xet storage", 0
    if refusal := next((cause for cause in causes if isinstance(cause, HfHubHTTPError)), None):
        status, asked = refusal.response.status_code, refusal.response.headers.get("Retry-After", "")
        if status in (408, 429) or status >= 500:
            return f"status {status}", float(asked) if asked.isdigit() else 0
        reason = refusal.server_message or f"status {status}"
        if status == 401:
            raise UserError(f"The hub does not accept your token (401). {LOG_IN}") from None
        if status == 403:
            raise UserError(
                f"The hub forbids this (403: {reason}). Check that your token has write access, and that you may "
                f"write to {repo_id}, in the hub's settings."
            ) from None
        raise Failure(f"The hub refused the upload: {reason}") from None
    # A gateway's error page reaches the client's check of the card as broken JSON.
    if lost := next(
        (each for each in causes if isinstance(each, HTTPError | ConnectionError | json.JSONDecodeError)), None
    ):
        return f"{type(lost).__name__} ({lost})", 0
    raise Failure(f"The upload failed: {error}") from error


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _impatient_client() -> Any:
    def limit(request: Any) -> None:
        # On each request, because many calls pass their own timeout of None.
        request.extensions["timeout"] = dict.fromkeys(("connect", "read", "write", "pool"), SILENCE_SECONDS)

    client = default_client_factory()
    client.event_hooks["request"].append(limit)
    return client
