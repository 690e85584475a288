"""Living with a hub that fails. Its client retries only some requests, and waits for an answer for ever."""

import json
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
FIRST_PAUSE, LONGEST_PAUSE, SILENCE_SECONDS = 1.0, 300.0, 60.0
LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write."


class Passing(Exception):
    """A fault that another attempt may not meet."""

    def __init__(self, problem: str, asked_pause: float = 0) -> None:
        super().__init__(problem)
        self.asked_pause = asked_pause


def require_token() -> None:
    if not get_token():
        raise UserError(f"No hub token was found. {LOG_IN}")


def persistently(attempt: Callable[[], T], repo_id: str) -> T:
    backoff = wait_exponential(FIRST_PAUSE)
    retrying = Retrying(
        retry=retry_if_exception_type(Passing),
        stop=stop_after_attempt(ATTEMPTS),
        wait=lambda state: min(LONGEST_PAUSE, max(_fault(state).asked_pause, backoff(state))),
        before_sleep=lambda state: warn(
            f"the hub failed with {_fault(state)}; next try in {state.upcoming_sleep:g} s."
        ),
        reraise=True,
    )
    try:
        return retrying(_explained, attempt, repo_id)
    except Passing as fault:
        raise Failure(f"The hub failed {ATTEMPTS} times, last with {fault}. The same command goes on safely.") from None


def _fault(state: Any) -> Passing:
    return state.outcome.exception()


def _explained(attempt: Callable[[], T], repo_id: str) -> T:
    # At every attempt, since the client starts a new session after a failed connection.
    if _limit_silence not in (hooks := get_session().event_hooks["request"]):
        hooks.append(_limit_silence)
    try:
        return attempt()
    except Failure:
        raise
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        raise _meaning(error, repo_id) from error


def _meaning(error: Exception, repo_id: str) -> Exception:
    causes = list(_causes(error))
    if any(isinstance(cause, OfflineModeIsEnabled) for cause in causes):
        return UserError("HF_HUB_OFFLINE is set. Publish from a machine with a network, without it.")
    if "xet-write-token" in str(error) and not constants.HF_HUB_DISABLE_XET:
        # The client does not fall back by itself on a hub that has no Xet storage.
        constants.HF_HUB_DISABLE_XET = True
        return Passing("no Xet storage")
    if refusal := next((cause for cause in causes if isinstance(cause, HfHubHTTPError)), None):
        status = refusal.response.status_code
        # With 409 and 412 someone else changed the repository meanwhile, and the next attempt looks at it again.
        if status in (408, 409, 412, 429) or status >= 500:
            return Passing(f"status {status}", _asked_pause(refusal.response.headers))
        reason = refusal.server_message or f"status {status}"
        if status == 401:
            return UserError(f"The hub does not accept your token (401). {LOG_IN}")
        if status == 403:
            return UserError(
                f"The hub forbids this (403: {reason}). Check that your token has write access, and that you may "
                f"write to {repo_id}, in the hub's settings."
            )
        return Failure(f"The hub refused the upload: {reason}")
    # A gateway's error page reaches the client's check of the card as broken JSON.
    if lost := next(
        (each for each in causes if isinstance(each, HTTPError | ConnectionError | json.JSONDecodeError)), None
    ):
        return Passing(f"{type(lost).__name__} ({lost})")
    return Failure(f"The upload failed: {error}")


def _asked_pause(headers: Mapping[str, str]) -> float:
    """The hub says in every answer when its window of requests ends, which matters once none is left."""
    limit, asked = parse_ratelimit_headers(headers), headers.get("Retry-After", "")
    return max(limit.reset_in_seconds if limit and not limit.remaining else 0, int(asked) if asked.isdecimal() else 0)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _limit_silence(request: Any) -> None:
    # On each request, because many calls pass their own timeout of None.
    request.extensions["timeout"] = dict.fromkeys(("connect", "read", "write", "pool"), SILENCE_SECONDS)
