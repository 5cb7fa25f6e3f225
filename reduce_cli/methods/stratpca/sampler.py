"""Steps 3 to 7: a stratified sample whose leading components explain as much as those of the whole input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from reduce_cli.learners.base import Model
from reduce_cli.methods.stratpca.components import EIGENVALUE_TOLERANCE, Spectrum
from reduce_cli.methods.stratpca.moments import Moments
from reduce_cli.methods.stratpca.strata import Population, allocate_rows
from reduce_cli.sampling.base import DecodedRows, Sample
from reduce_cli.seeds import create_rng

MAX_REDRAW_COUNT = 50  # the paper has no limit, and about half of all draws pass


@dataclass(frozen=True)
class VarianceTest:
    """Steps 5 to 7, for the sample of one stratum.

    Attributes:
        spectrum: The sample's eigenvalues.
        k1: How many of them are above the threshold.
        surplus: PS − PP, the variance that those explain in the sample less that in the whole stratum.
        redraw_count: How many other samples were drawn.
    """

    spectrum: Spectrum
    k1: int
    surplus: float
    redraw_count: int

    @property
    def has_passed(self) -> bool:
        return self.surplus >= -EIGENVALUE_TOLERANCE


@dataclass(frozen=True)
class StratifiedSample:
    """The row indices drawn from each stratum, and the `tests` of those draws; a plain sample has none."""

    indices_by_stratum: Sequence[np.ndarray]
    tests: Sequence[VarianceTest]

    @property
    def row_indices(self) -> np.ndarray:
        return np.sort(np.concatenate(self.indices_by_stratum))


@dataclass(frozen=True, eq=False)
class StratifiedPcaSampler:
    """A `Sampler`, and its own `FittedSampler`.

    Attributes:
        indices_by_stratum: The working rows that it may draw from each stratum.
        x: The numeric features of all working rows.
        population: None for a plain sample, which skips steps 5 to 7.
        eigenvalue_threshold: A leading component has a greater eigenvalue.
    """

    indices_by_stratum: Sequence[np.ndarray]
    x: np.ndarray
    population: Population | None
    eigenvalue_threshold: float

    def fit_rows(
        self, row_indices: np.ndarray, fold_index: int, baseline_model: Model | None
    ) -> StratifiedPcaSampler:
        groups = [indices[np.isin(indices, row_indices)] for indices in self.indices_by_stratum]
        return replace(self, indices_by_stratum=groups)

    def select_rows(self, keep_rate: float, seed: int, decoded: DecodedRows) -> Sample:
        return Sample(self.draw_sample(keep_rate, seed).row_indices)

    def draw_sample(self, keep_rate: float, seed: int) -> StratifiedSample:
        """Draw `keep_rate` of the rows from `seed`.

        The paper redraws every stratum when one fails. They are independent, so one at a time is the same.
        """
        sizes, rng = np.array(list(map(len, self.indices_by_stratum))), create_rng(seed, "stratified sample")
        counts = allocate_rows(sizes, round(keep_rate * sizes.sum()))
        draws = [self._draw_stratum(index, count, rng) for index, count in enumerate(counts)]
        return StratifiedSample([indices for indices, _ in draws], [test for _, test in draws if test])

    def _draw_stratum(
        self, stratum_index: int, row_count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, VarianceTest | None]:
        """Return the first draw that passes step 7, or else the one that comes nearest."""
        candidates = self.indices_by_stratum[stratum_index]
        nearest: tuple[np.ndarray, VarianceTest] | None = None
        for redraw_count in range(MAX_REDRAW_COUNT + 1):
            row_indices = np.sort(rng.choice(candidates, row_count, replace=False))
            if self.population is None:
                return row_indices, None
            spectrum = Spectrum.from_moments(Moments.from_matrix(self.x[row_indices]))
            k1 = spectrum.count_leading(self.eigenvalue_threshold)
            required = self.population.spectra[stratum_index].compute_explained_variance(k1)
            test = VarianceTest(
                spectrum, k1, spectrum.compute_explained_variance(k1) - required, redraw_count
            )
            if test.has_passed or row_count == len(candidates):
                return row_indices, test
            if nearest is None or test.surplus > nearest[1].surplus:
                nearest = row_indices, test
        assert nearest
        return nearest[0], replace(nearest[1], redraw_count=MAX_REDRAW_COUNT)
