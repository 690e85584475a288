"""A simulated classifier, for the tests of calibration and of prevalence estimation."""

import numpy as np

PRIOR = np.array([0.5, 0.42, 0.08])


def simulated_logits(generator, size, skill, prevalence=PRIOR):
    """Return logits that are exactly calibrated under `PRIOR`, and the true classes."""
    truth = generator.choice(len(PRIOR), size, p=prevalence)
    noise = generator.normal(size=(size, len(PRIOR)))
    return skill * (skill * np.eye(len(PRIOR))[truth] + noise) + np.log(PRIOR), truth
