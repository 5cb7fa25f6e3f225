"""Steps 1 to 3: the strata, their sizes and spectra in the whole input, and their sample sizes."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pyarrow as pa

from reduce_cli.data.dataset import Dataset
from reduce_cli.data.decimals import find_shortest_decimals
from reduce_cli.data.features import FeatureEncoder
from reduce_cli.data.target import Target
from reduce_cli.metadata import Document
from reduce_cli.methods.stratpca.components import Spectrum
from reduce_cli.methods.stratpca.moments import ColumnScaling, Moments
from reduce_cli.parallel import Executor


@dataclass(frozen=True)
class Strata:
    """A partition of the rows by their target.

    Attributes:
        target: The column that decides a row's stratum.
        boundaries: The inclusive upper end of each range but the last; None for a stratum per class.
    """

    target: Target
    boundaries: np.ndarray | None

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Strata:
        """Take the classes of `dataset`, or ranges of about equal row counts, or one stratum of all rows."""
        settings, target = dataset.settings, dataset.targets[0]
        if settings.sampling == "random":
            return cls(target, np.empty(0))
        if target.classes is not None:
            return cls(target, None)
        return cls(target, _find_boundaries(np.sort(dataset.rows.y[:, 0]), settings.strata))

    def __len__(self) -> int:
        return len(self.target.classes or ()) if self.boundaries is None else len(self.boundaries) + 1

    def group_rows(self, table: pa.Table) -> list[np.ndarray]:
        """Return the ascending row indices of each stratum in `table`. A row without a target is in none."""
        codes = self.target.encode_table(table)
        if self.boundaries is not None:
            codes = np.where(np.isnan(codes), np.nan, np.searchsorted(self.boundaries, codes))
        order = np.argsort(codes, kind="stable")
        return np.split(order, np.searchsorted(codes[order], np.arange(len(self)), side="right"))[:-1]

    def describe_stratum(self, index: int) -> Document:
        """Describe the class or the range of the stratum at `index`, for the report."""
        if self.boundaries is None:
            assert self.target.classes is not None
            return {"class": str(self.target.classes[index].as_py())}
        edges = [None, *self.boundaries.tolist(), None]
        return {"above": edges[index], "up_to": edges[index + 1]}


@dataclass(frozen=True)
class Population:
    """Step 2 on every input row: each stratum's `row_counts` and `spectra`, and the `table_spectrum`."""

    row_counts: np.ndarray
    spectra: Sequence[Spectrum]
    table_spectrum: Spectrum

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, strata: Strata, encoder: FeatureEncoder, executor: Executor
    ) -> Population:
        """Scan the source of `dataset` once with `executor`, for the features of `encoder` in `strata`."""
        x = encoder.encode_table(dataset.table)  # the working rows only decide the scaling
        parts = [*(x[row_indices] for row_indices in strata.group_rows(dataset.table)), x]
        summarize = partial(_compute_moments, strata, encoder, list(map(ColumnScaling.from_matrix, parts)))
        totals = reduce(
            lambda totals, moments: list(map(operator.add, totals, moments, strict=True)),
            executor.scan_source(dataset.source, summarize, "Correlations"),
        )
        *spectra, table_spectrum = map(Spectrum.from_moments, totals)
        return cls(np.array([moments.row_count for moments in totals[:-1]]), spectra, table_spectrum)


def allocate_rows(stratum_sizes: np.ndarray, row_count: int) -> np.ndarray:
    """Step 3: divide `row_count` in proportion to `stratum_sizes`, by largest remainder. Each gets one."""
    row_count = int(np.clip(row_count, np.count_nonzero(stratum_sizes), stratum_sizes.sum()))
    quotas = stratum_sizes * (row_count / stratum_sizes.sum())
    counts = np.maximum(quotas.astype(np.intp), stratum_sizes > 0)
    while excess := np.sign(counts.sum() - row_count):
        is_adjustable = counts > 1 if excess > 0 else counts < stratum_sizes
        counts[np.where(is_adjustable, excess * (counts - quotas), -np.inf).argmax()] -= excess
    return counts


def _find_boundaries(sorted_y: np.ndarray, stratum_count: int) -> np.ndarray:
    """Equal targets stay together, so ranges can merge. Reports hold boundaries, so none is a target."""
    stratum_count, values = min(stratum_count, len(sorted_y)), np.unique(sorted_y)
    maximums = sorted_y[np.arange(1, stratum_count) * len(sorted_y) // stratum_count - 1]
    indices = np.unique(np.minimum(np.searchsorted(values, maximums), len(values) - 2))
    above, at_most = values[indices], np.nextafter(values[indices + 1], -np.inf)
    has_room = above < at_most  # no number lies between adjacent floats
    return find_shortest_decimals(above[has_room], at_most[has_room])


def _compute_moments(
    strata: Strata,
    encoder: FeatureEncoder,
    scalings: Sequence[ColumnScaling],
    table: pa.Table,
    start_index: int,
) -> list[Moments]:
    """Compute the moments of each stratum in the partition `table`, and then those of all strata together."""
    x, groups = encoder.encode_table(table), strata.group_rows(table)
    pairs = zip([*groups, np.concatenate(groups)], scalings, strict=True)
    return [Moments.from_matrix(x[row_indices], scaling) for row_indices, scaling in pairs]
