"""Pools the evaluations along a path into one bound for each of its points.

A boosted model's error scatters from fit to fit by about as much as a usual margin, so an evaluation at the
margin shows little. One at a coarser point, where the loss is far above that noise, fixes the ratio of true
to expected loss. The true loss is modelled as that ratio times the expected loss, plus a Brownian motion for
all that the expectation gets wrong. Where evaluations are precise, they override the model.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import ndtr

SLOPE_DEVIATION = 10.0  # so wide that only evaluations fix the ratio
# The deviation of the Brownian motion at a loss of one margin, in margins, and the prior probability of each.
# The heavy tail covers concave and stepped curves, and lets one surprising evaluation overrule the others.
MODEL_DEVIATIONS = np.array([0.2, 0.4, 0.9, 2.0])
MODEL_PROBABILITIES = np.array([0.25, 0.35, 0.3, 0.1])
MIN_EXPECTED_FRACTION = 0.03  # of the margin; even a recipe that should lose nothing can lose something
SHARED_NOISE_FRACTION = 0.4  # of an evaluation's variance; all share the baseline's fits and the test rows
SAMPLE_DEVIATION_FRACTION = 0.12  # of the loss, by which one file differs from the mean of its recipe
BISECTION_STEP_COUNT = 30


@dataclass(frozen=True)
class LossCurve:
    """The posterior of the true loss at each point of a path, as a mixture of normal distributions.

    `means` and `deviations` have the shape (component_count, point_count), and `probabilities` sum to 1.
    """

    probabilities: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def from_evaluations(
        cls,
        expected_losses: np.ndarray,
        indices: np.ndarray,
        estimates: np.ndarray,
        standard_errors: np.ndarray,
        sample_deviations: np.ndarray,
        margin: float,
    ) -> LossCurve:
        """Fit the model.

        Args:
            expected_losses: The expected loss at each point of the path, ascending.
            indices: The points that were evaluated.
            estimates: The loss that each evaluation measured.
            standard_errors: Those of `estimates`.
            sample_deviations: The measured deviation from one file to the next, at each evaluation.
            margin: The scale of the losses that matter.
        """
        positions = np.maximum(expected_losses / margin, 0) + MIN_EXPECTED_FRACTION
        known, values = positions[indices], np.clip(estimates / margin, -1e4, 1e4)
        errors = np.clip(standard_errors / margin, 1e-3, 1e4)
        noise = SHARED_NOISE_FRACTION * np.outer(errors, errors) + (1 - SHARED_NOISE_FRACTION) * np.diag(
            errors**2
        )
        precisions = 1 / (errors**2 + MODEL_DEVIATIONS[0] ** 2 * known)
        slope = max(float((precisions * known) @ values / (precisions @ known**2 + 1)), 1)
        log_weights, means, variances = np.log(MODEL_PROBABILITIES), [], []
        for component, deviation in enumerate(MODEL_DEVIATIONS):
            diffusion, slope_variance = deviation**2 * slope, (SLOPE_DEVIATION * slope) ** 2
            cross = slope_variance * np.outer(positions, known) + diffusion * np.minimum.outer(
                positions, known
            )
            covariance = cross[indices] + noise
            solved_values, solved_cross = (
                np.linalg.solve(covariance, values - known),
                np.linalg.solve(covariance, cross.T),
            )
            log_weights[component] -= (
                np.linalg.slogdet(covariance)[1] + (values - known) @ solved_values
            ) / 2
            means.append(positions + cross @ solved_values)
            variances.append(
                slope_variance * positions**2 + diffusion * positions - (cross * solved_cross.T).sum(axis=1)
            )
        order = np.argsort(known, kind="stable")
        measured = np.interp(
            positions,
            np.append(0, known[order]),
            np.append(0, np.minimum(sample_deviations[order] / margin, 1e4)),
        )
        sample_variances = np.maximum(SAMPLE_DEVIATION_FRACTION * np.abs(means), measured) ** 2
        weights = np.exp(log_weights - log_weights.max())
        deviations = np.sqrt(np.maximum(variances, 1e-12) + sample_variances)
        return cls(weights / weights.sum(), margin * np.array(means), margin * deviations)

    @property
    def estimates(self) -> np.ndarray:
        """The posterior mean at each point."""
        return self.probabilities @ self.means

    def compute_upper_bounds(self, confidence: float) -> np.ndarray:
        """Compute the quantile `confidence` at each point."""
        low, high = (
            (self.means - 8 * self.deviations).min(axis=0),
            (self.means + 8 * self.deviations).max(axis=0),
        )
        for _ in range(BISECTION_STEP_COUNT):
            middle = (low + high) / 2
            is_above = self.probabilities @ ndtr((middle - self.means) / self.deviations) >= confidence
            low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
        return high
