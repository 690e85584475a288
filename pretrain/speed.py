"""How fast a run is going."""

import time


class Speed:
    """Averages since the start. The first step, which pays for warming up, counts only until there is a second."""

    def __init__(self) -> None:
        self.tokens_per_second = self.seconds_per_step = 0.0
        self._since, self._steps, self._tokens, self._warm = time.perf_counter(), 0, 0, False

    def add(self, tokens: int) -> None:
        now = time.perf_counter()
        self._steps, self._tokens = self._steps + 1, self._tokens + tokens
        self.seconds_per_step = (now - self._since) / self._steps
        self.tokens_per_second = self._tokens / (now - self._since)
        if not self._warm:
            self._since, self._steps, self._tokens, self._warm = now, 0, 0, True
