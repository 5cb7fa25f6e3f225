"""The principal components of a correlation matrix, and the paper's rules for which to keep."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from reduce_cli.methods.stratpca.moments import Moments
from reduce_cli.transforms import PcaBasis, make_unique_names

EIGENVALUE_TOLERANCE = 1e-10  # anything smaller is floating-point error
BASIS_DIGITS = 7  # the stored basis is orthonormal to a millionth, in half the bytes of full precision
SIGNIFICANT_Z_SCORE = 4  # standard errors from which a correlation is not taken for sampling variance
COMPONENT_GROWTH = 1.3  # from one candidate number of components to the next


@dataclass(frozen=True)
class Spectrum:
    """The `eigenvalues` of a correlation matrix, in descending order."""

    eigenvalues: np.ndarray

    @classmethod
    def from_moments(cls, moments: Moments) -> Spectrum:
        """Compute the spectrum of the correlations of `moments`."""
        return cls.from_ascending(np.linalg.eigvalsh(moments.compute_correlations()))

    @classmethod
    def from_ascending(cls, eigenvalues: np.ndarray) -> Spectrum:
        """Reverse `eigenvalues`, and set to 0 those that are only floating-point error."""
        return cls(np.where(eigenvalues > EIGENVALUE_TOLERANCE, eigenvalues, 0.0)[::-1])

    def count_leading(self, threshold: float) -> int:
        """Count the eigenvalues above `threshold`: the k1 of step 6, which is at least 1."""
        return max(1, int((self.eigenvalues > threshold + EIGENVALUE_TOLERANCE).sum()))

    def compute_explained_variance(self, component_count: int) -> float:
        """Compute the fraction of the variance that the first `component_count` components explain."""
        total = self.eigenvalues.sum()
        return float(self.eigenvalues[:component_count].sum() / total) if total else 1.0


@dataclass(frozen=True)
class Components:
    """Steps 4 and 8: the principal components of a whole sample.

    Attributes:
        spectrum: The sample's eigenvalues.
        basis: Every component that has any variance.
        correlations: Each one's correlation with the target; for classes, the strongest with any one class.
        row_count: The sample's size.
    """

    spectrum: Spectrum
    basis: PcaBasis
    correlations: np.ndarray
    row_count: int

    @classmethod
    def from_sample(
        cls, x: np.ndarray, y_true: np.ndarray, column_names: Sequence[str], used_names: Collection[str]
    ) -> Components:
        """Compute the components.

        Args:
            x: The sample's numeric features, of shape (row_count, len(column_names)).
            y_true: Its target: one column of values, or one-hot classes.
            column_names: The names of those features.
            used_names: The names that no component may have.
        """
        means, deviations, correlations = Moments.from_matrix(x).compute_statistics()
        eigenvalues, eigenvectors = np.linalg.eigh(correlations)
        spectrum = Spectrum.from_ascending(eigenvalues)
        # Rounded first, so that loadings of equal size tie and the first of them decides the sign.
        loadings = np.round(eigenvectors.T[::-1][: spectrum.count_leading(0)], BASIS_DIGITS)
        largest = np.take_along_axis(loadings, np.abs(loadings).argmax(axis=1)[:, None], axis=1)
        basis = PcaBasis(
            columns=tuple(column_names),
            names=make_unique_names([f"pc{index + 1}" for index in range(len(loadings))], used_names),
            mean=_round_statistics(means, deviations),
            scale=_round_statistics(deviations, deviations),
            loadings=tuple(map(tuple, (loadings * np.sign(largest) + 0.0).tolist())),
        )
        return cls(spectrum, basis, _correlate_scores(basis.compute_scores(x), y_true), len(x))

    def select_indices(self, k1: int, min_correlation: float) -> list[int]:
        """Step 9: select the first `k1` components, and the others that exceed `min_correlation`."""
        strengths = enumerate(np.abs(self.correlations))
        return [index for index, strength in strengths if index < k1 or strength > min_correlation]

    def build_basis(self, indices: Sequence[int]) -> PcaBasis:
        """Build the basis of the components at `indices`."""
        return self.basis.replace(
            names=tuple(self.basis.names[index] for index in indices),
            loadings=tuple(self.basis.loadings[index] for index in indices),
        )

    def build_nested_bases(self, k1: int, min_correlation: float) -> list[PcaBasis]:
        """Build bases from that of step 9 for `k1` and `min_correlation` up to all components.

        Correlated components come first, then the others by eigenvalue. An insignificant correlation is
        ignored, since the same sampling variance would bias the measured loss downwards.
        """
        strengths, noise_level = np.abs(self.correlations), SIGNIFICANT_Z_SCORE / math.sqrt(self.row_count)
        first_indices = self.select_indices(k1, max(min_correlation, noise_level))
        ranked_indices = np.argsort(-strengths * (strengths > noise_level), kind="stable").tolist()
        order, counts = list(dict.fromkeys([*first_indices, *ranked_indices])), [len(first_indices)]
        while counts[-1] < len(order):
            counts.append(max(counts[-1] + 1, round(counts[-1] * COMPONENT_GROWTH)))
        return [self.build_basis(sorted(order[:count])) for count in counts]


def _round_statistics(values: np.ndarray, deviations: np.ndarray) -> tuple[float, ...]:
    """Round to `BASIS_DIGITS` decimals of a standard deviation. A constant column's value is not stored."""
    return tuple(
        round(value, BASIS_DIGITS - math.floor(math.log10(deviation))) if deviation else 0.0
        for value, deviation in zip(values.tolist(), deviations.tolist(), strict=True)
    )


def _correlate_scores(scores: np.ndarray, y_true: np.ndarray) -> np.ndarray:
    count = scores.shape[1]
    by_output = Moments.from_matrix(np.hstack([scores, y_true])).compute_correlations()[:count, count:]
    return by_output[np.arange(count), np.abs(by_output).round(BASIS_DIGITS).argmax(axis=1)]
