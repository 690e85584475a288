"""A scaling law for the held-out loss, and its uncertainty.

Its form is that of Kaplan et al. (2020) with a floor. Pilots are short, and then a larger model gains little. A sum of
one term for the size and one for the length cannot show that, and predicts the larger pilots about twice as badly.
A size is counted in FLOPs per token, because a small model's parameters are mostly a table that costs little.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import least_squares

# The repeats of the data, and the excess of size, at which a further one is worth 1/e of a fresh one. Muennighoff et
# al. (2023) fitted these to GPT-2 models; pilots are too short to measure them.
REPEATS_SCALE, EXCESS_SIZE_SCALE = 15.4, 5.3
RESAMPLES = 60
BACKTEST_REACH = 4  # the law is tested on the pilots within this factor of the most compute, after a fit to the others
MIN_BACKTEST_PILOTS = 6
UNTESTED_ERROR = 0.03  # of the loss, which stands in for that test's error if the pilots are too few


class Pilots(NamedTuple):
    sizes: NDArray  # FLOPs per token
    tokens: NDArray
    epoch_tokens: NDArray  # in one pass over its corpus
    losses: NDArray

    @property
    def compute(self) -> NDArray:
        return self.sizes * self.tokens

    @property
    def weights(self) -> NDArray:
        """Weight each residual by compute, because the cheapest pilots improve far faster than a long run will."""
        return self.compute / np.sqrt((self.compute**2).mean())

    def take(self, chosen: NDArray) -> "Pilots":
        return Pilots(*(column[chosen] for column in self))

    def errors_of(self, law: "ScalingLaw") -> NDArray:
        return law.loss(self.sizes, self.tokens, self.epoch_tokens) - self.losses


@dataclass(frozen=True)
class ScalingLaw:
    """loss = floor + scale * ((size_unit / size) ** alpha + token_unit / tokens) ** gamma"""

    floor: float
    scale: float
    size_unit: float
    token_unit: float
    alpha: float
    gamma: float

    @classmethod
    def fit(cls, pilots: Pilots) -> Self:
        """Fit it by weighted least squares. A faint pull toward usual values settles what few pilots leave open."""
        size, tokens = (float(np.exp(np.log(each).mean())) for each in (pilots.sizes, pilots.tokens))
        best = float(pilots.losses.min())

        def law(values: NDArray) -> Self:
            floor, log_scale, log_tokens, alpha, gamma = values.tolist()
            return cls(floor, math.exp(log_scale), size, tokens * math.exp(log_tokens), alpha, gamma)

        def residuals(values: NDArray) -> NDArray:
            return np.append(pilots.weights * pilots.errors_of(law(values)), 0.005 * (values - usual))

        usual = np.array([best / 3, math.log(best / 1.5), 0, 0.7, 0.2])
        bounds = [0, -10, -10, 0.05, 0.01], [best, 10, 10, 3, 2]
        return law(least_squares(residuals, usual, bounds=bounds).x)

    def loss(self, sizes: ArrayLike, tokens: ArrayLike, epoch_tokens: ArrayLike) -> NDArray:
        # This is the size for which one pass over the corpus is the best use of the compute.
        fitting_size = self.size_unit * (self.alpha * np.asarray(epoch_tokens) / self.token_unit) ** (1 / self.alpha)
        sizes, tokens = (
            _discounted(sizes, fitting_size, EXCESS_SIZE_SCALE),
            _discounted(tokens, epoch_tokens, REPEATS_SCALE),
        )
        return (
            self.floor + self.scale * ((self.size_unit / sizes) ** self.alpha + self.token_unit / tokens) ** self.gamma
        )

    def __str__(self) -> str:
        terms = f"({self.size_unit:.3g} / FLOPs per token)^{self.alpha:.3f} + {self.token_unit:.3g} / tokens"
        return f"loss = {self.floor:.3f} + {self.scale:.3f} × ({terms})^{self.gamma:.3f}"


def _discounted(amount: ArrayLike, fresh: ArrayLike, scale: float) -> NDArray:
    """Return what an amount is worth, if each multiple of `fresh` beyond the first counts for less than the last."""
    first = np.minimum(amount, fresh)
    return first * (1 - scale * np.expm1((1 - np.divide(amount, first)) / scale))


class Fit:
    """The law that fits some pilots, with how far off it may be."""

    def __init__(self, pilots: Pilots) -> None:
        self.pilots, self.law = pilots, ScalingLaw.fit(pilots)
        errors, generator = pilots.errors_of(self.law), np.random.default_rng(0)
        self.error = math.sqrt(((pilots.weights * errors) ** 2).sum() / max(1, len(errors) - 5))
        noises = generator.normal(0, self.error, (RESAMPLES, len(errors))) / pilots.weights
        self.resampled = [
            ScalingLaw.fit(pilots._replace(losses=np.abs(pilots.losses + errors + each))) for each in noises
        ]
        small = pilots.compute <= 1.05 * pilots.compute.max() / BACKTEST_REACH
        self.backtest_error: float | None = None
        if small.sum() >= MIN_BACKTEST_PILOTS:
            errors = pilots.take(~small).errors_of(ScalingLaw.fit(pilots.take(small)))
            self.backtest_error = math.sqrt((errors**2).mean())

    def reach(self, size: float, tokens: float) -> float:
        """Return a run's compute as a multiple of the largest pilot's."""
        return float(size * tokens / self.pilots.compute.max())

    def predict(self, size: float, tokens: float, epoch_tokens: float) -> tuple[float, list[float]]:
        """Return a run's loss and its 95% interval.

        The bootstrap assumes that the law's form is right. So the backtest's error is added, growing with the reach.
        """
        loss = float(self.law.loss(size, tokens, epoch_tokens))
        spread = float(np.std([law.loss(size, tokens, epoch_tokens) for law in self.resampled]))
        form_error = UNTESTED_ERROR * loss if self.backtest_error is None else self.backtest_error
        distance = max(0, math.log(self.reach(size, tokens), BACKTEST_REACH))
        radius = 1.96 * math.hypot(spread, self.error, form_error * distance)
        return loss, [max(0, loss - radius), loss + radius]
