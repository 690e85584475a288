"""Retries, timeouts and error messages for the hub, whose client retries only some requests and has no timeout."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from huggingface_hub import constants, get_session, get_token
from huggingface_hub.errors import HfHubHTTPError, HTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import parse_ratelimit_headers
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from ..core.errors import Failure, UserError
from ..core.progress import warn

T = TypeVar("T")

ATTEMPTS = 5
FIRST_PAUSE, LONGEST_PAUSE, TIMEOUT_SECONDS = 1.0, 300.0, 60.0
# The Xet client gives a response's status only in the text of a ConnectionError, and none of its headers.
XET_STATUS = re.compile(r"HTTP status (?:client|server) error \((\d{3})")
XET_RATE_PAUSE = 80  # seconds, so that the pauses together outlast a rate limit's window of five minutes
LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write."


class TransientError(Exception):
    """A failure that is worth retrying."""

    def __init__(self, problem: str, retry_after: float = 0) -> None:
        super().__init__(problem)
        self.retry_after = retry_after


def require_token() -> None:
    if not get_token():
        raise UserError(f"No hub token was found. {LOG_IN}")


def with_retries(attempt: Callable[[], T], repo_id: str) -> T:
    """Call `attempt` with exponential backoff until it succeeds, or fails in a way that a retry cannot fix."""
    backoff = wait_exponential(FIRST_PAUSE)
    retrying = Retrying(
        retry=retry_if_exception_type(TransientError),
        stop=stop_after_attempt(ATTEMPTS),
        wait=lambda state: min(LONGEST_PAUSE, max(_last_error(state).retry_after, backoff(state))),
        before_sleep=lambda state: warn(
            f"the hub failed with {_last_error(state)}; next try in {state.upcoming_sleep:g} s."
        ),
        reraise=True,
    )
    try:
        return retrying(_attempt_once, attempt, repo_id)
    except TransientError as error:
        raise Failure(
            f"The hub failed {ATTEMPTS} times, last with {error}. It is safe to run the same command again."
        ) from None


def _last_error(state: Any) -> TransientError:
    return state.outcome.exception()


def _attempt_once(attempt: Callable[[], T], repo_id: str) -> T:
    # This runs at every attempt, because the client starts a new session after a failed connection.
    if _set_timeout not in (hooks := get_session().event_hooks["request"]):
        hooks.append(_set_timeout)
    try:
        return attempt()
    except Failure:
        raise
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        raise _translate_error(error, repo_id) from error


def _translate_error(error: Exception, repo_id: str) -> Exception:
    causes = list(_causes(error))
    if any(isinstance(cause, OfflineModeIsEnabled) for cause in causes):
        return UserError("HF_HUB_OFFLINE is set. Publish from a machine with a network, without it.")
    if refusal := next((cause for cause in causes if isinstance(cause, HfHubHTTPError)), None):
        return _for_status(refusal.response.status_code, refusal.server_message, refusal.response.headers, repo_id)
    if stated := XET_STATUS.search(str(error)):
        if (status := int(stated[1])) == 404 and "xet-write-token" in str(error):
            # The client does not fall back by itself on a hub that has no Xet storage.
            constants.HF_HUB_DISABLE_XET = True
            return TransientError("no Xet storage")
        return _for_status(status, None, {"Retry-After": str(XET_RATE_PAUSE)} if status == 429 else {}, repo_id)
    # A gateway's error page reaches the client's check of the card as broken JSON.
    network_errors = HTTPError | ConnectionError | json.JSONDecodeError
    if lost := next((cause for cause in causes if isinstance(cause, network_errors)), None):
        return TransientError(f"{type(lost).__name__} ({lost})")
    return Failure(f"The upload failed: {error}")


def _for_status(status: int, message: str | None, headers: Mapping[str, str], repo_id: str) -> Exception:
    # With 409 and 412 someone else changed the repository meanwhile, and the next attempt looks at it again.
    if status in (408, 409, 412, 429) or status >= 500:
        return TransientError(f"status {status}", _retry_after(headers))
    reason = message or f"status {status}"
    if status == 401:
        return UserError(f"The hub does not accept your token (401). {LOG_IN}")
    if status == 403:
        return UserError(
            f"The hub forbids this (403: {reason}). Check that your token has write access, and that you may "
            f"write to {repo_id}, in the hub's settings."
        )
    return Failure(f"The hub refused the upload: {reason}")


def _retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds to wait. Every answer names the rate limit's reset, which counts only once it is used up."""
    limit, asked = parse_ratelimit_headers(headers), headers.get("Retry-After", "")
    return max(limit.reset_in_seconds if limit and not limit.remaining else 0, int(asked) if asked.isdecimal() else 0)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _set_timeout(request: Any) -> None:
    # It is set on each request, because many calls pass their own timeout of None.
    request.extensions["timeout"] = dict.fromkeys(("connect", "read", "write", "pool"), TIMEOUT_SECONDS)
