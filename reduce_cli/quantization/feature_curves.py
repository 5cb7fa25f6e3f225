"""Estimates the rate-distortion curve of one feature from split-half models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from reduce_cli.data.columns import count_categories
from reduce_cli.data.dataset import Dataset
from reduce_cli.data.statistics import ColumnStatistics
from reduce_cli.learners.base import Capabilities
from reduce_cli.learners.split_half import SplitHalfModels
from reduce_cli.quantization.categorical import CategoricalFamily, list_merges
from reduce_cli.quantization.curves import QuantizerFamily, RateDistortionCurve
from reduce_cli.quantization.lattice import LatticeFamily, estimate_cell_distortion
from reduce_cli.quantization.non_uniform import NonUniformFamily, estimate_tail_distortions
from reduce_cli.quantization.perturbation import FeaturePerturbation
from reduce_cli.quantization.reconstruction import Reconstruction
from reduce_cli.quantization.trivial import DroppedFamily, ExactFamily
from reduce_cli.quantization.uniform import SPREAD_VARIANCE_FRACTION, UniformFamily
from reduce_cli.seeds import create_rng

CANDIDATE_ROW_COUNT = 60_000  # that the perturbed rows are drawn from
MIN_PERTURBED_ROW_COUNT, MAX_PERTURBED_ROW_COUNT = 100, 2_500
# Perturbing costs rows × features², so wide tables get fewer rows.
MAX_PERTURBED_CELL_COUNT = 40_000_000
# A surrogate's response costs a walk of every tree, so that fewer rows are affordable over all features.
MAX_RESPONSE_ROW_COUNT = 60_000
ROWS_PER_PERTURBED_ROW = 25  # keeps the cost on small tables at about one fit
DERIVATIVE_STEP = 0.25  # in standard deviations, which is about a bin's width
# A network scales a nearly constant column up, and the values of unseen rows then swamp it.
NETWORK_VARIANCE_FRACTION = 0.3
# Non-uniform bins are fitted to the noise in their distortions, and so seem up to this many bits cheaper.
OVERFITTING_BITS = 2.0


@dataclass(frozen=True)
class CurveOptions:
    """The choices that are the same for every feature.

    Attributes:
        capabilities: Those of the learners together.
        reconstruction: How non-uniform bins decode.
        disagreement_weight: See `FeaturePerturbation`.
        required_columns: The features that may not be dropped.
        exact_columns: The features that may be neither dropped nor quantized.
        may_merge_categories: Whether rare categories may be merged.
        prefers_lattices: Whether non-uniform bins are chosen only where they are far better than a lattice.
    """

    capabilities: Capabilities
    reconstruction: Reconstruction
    disagreement_weight: float
    required_columns: frozenset[str]
    exact_columns: frozenset[str]
    may_merge_categories: bool
    prefers_lattices: bool


@dataclass(frozen=True)
class FeatureCurve:
    feature_importance: float
    curve: RateDistortionCurve


@dataclass(frozen=True, eq=False)
class FeatureCurveEstimator:
    """Estimates the curve of the feature at `column_index`, for the most sensitive of `model_sets`."""

    dataset: Dataset
    model_sets: Sequence[SplitHalfModels]
    options: CurveOptions
    column_index: int

    def estimate_curves(self) -> list[FeatureCurve]:
        """Return the curve from all pairs of models and, if there are several, then that from each pair."""
        name, statistics = (
            self.dataset.encoder.names[self.column_index],
            self.dataset.feature_statistics[self.column_index],
        )
        importances = self._measure_perturbations(self._measure_importance)
        is_exact = name in self.options.exact_columns
        if statistics is None:
            families = self._list_categorical_families(is_exact)
        elif is_exact or len(statistics.values) < 3:
            families = [[ExactFamily(statistics)] for _ in importances]
        else:
            binned_families = (
                self._list_uniform_families(statistics)
                if self.options.capabilities.is_differentiable
                else self._list_non_uniform_families(statistics, importances)
            )
            families = [[ExactFamily(statistics), *self._add_lattice(family)] for family in binned_families]
        may_drop = not (
            is_exact or name in self.options.required_columns or self.dataset.settings.all_columns
        )
        curves = []
        for importance, feature_families in zip(importances.tolist(), families, strict=True):
            all_families: list[QuantizerFamily] = [*[DroppedFamily(importance)] * may_drop, *feature_families]
            curves.append(
                FeatureCurve(
                    importance, [point for family in all_families for point in family.build_rd_curve()]
                )
            )
        return curves

    def _measure_perturbations(
        self, measure_pairs: Callable[[FeaturePerturbation], np.ndarray]
    ) -> np.ndarray:
        """Take the worst case over the model sets, and prepend the mean if there are several pairs."""
        by_pair = np.max([measure_pairs(perturbation) for perturbation in self._perturbations], axis=0)
        return (
            by_pair if len(by_pair) == 1 else np.concatenate([by_pair.mean(axis=0, keepdims=True), by_pair])
        )

    def _add_lattice(self, family: QuantizerFamily) -> list[QuantizerFamily]:
        if not (self.options.prefers_lattices and isinstance(family, NonUniformFamily)):
            return [family]
        compute_distortion = partial(estimate_cell_distortion, family.column, family.bin_distortions)
        return [
            LatticeFamily(family.column, compute_distortion),
            _PenalizedFamily(family, OVERFITTING_BITS),
        ]

    @cached_property
    def _candidate_indices(self) -> np.ndarray:
        parts = self.model_sets[0].halves.parts
        row_indices = np.concatenate(
            [part[: CANDIDATE_ROW_COUNT // 2] for part in parts[:: 1 + (len(parts) > 2)]]
        )
        return self._create_rng("candidates").permutation(row_indices)[:CANDIDATE_ROW_COUNT]

    @cached_property
    def _perturbations(self) -> list[FeaturePerturbation]:
        """Perturb rows that cover the rare values as well as the common ones."""
        dataset, row_indices = self.dataset, self._candidate_indices
        feature_count, statistics = len(dataset.encoder.names), dataset.feature_statistics[self.column_index]
        limit = MAX_PERTURBED_CELL_COUNT // feature_count**2
        if not self.options.capabilities.is_differentiable:
            output_count = max(len(model_set.output_scales) for model_set in self.model_sets)
            limit = min(
                MAX_RESPONSE_ROW_COUNT // (feature_count * max(output_count // 2, 1)),
                dataset.row_count // ROWS_PER_PERTURBED_ROW,
            )
        limit = min(max(limit, MIN_PERTURBED_ROW_COUNT), MAX_PERTURBED_ROW_COUNT)
        column = dataset.rows.x[row_indices, self.column_index]
        strata = (
            np.nan_to_num(column, nan=-1).astype(np.intp) % 255
            if statistics is None
            else statistics.encode_cells(column) + 1
        ).astype(np.int16)
        counts = np.bincount(strata)
        quotas = np.minimum(
            counts, np.ceil(limit / 2 * (counts / len(strata) + 1 / np.count_nonzero(counts)))
        )
        order = np.argsort(strata, kind="stable")
        chosen = order[
            np.arange(len(strata)) - (np.cumsum(counts) - counts)[strata[order]] < quotas[strata[order]]
        ]
        weights = (counts / np.maximum(quotas, 1))[strata[chosen]] / len(strata)
        if dataset.rows.weights is not None:
            weights = weights * dataset.rows.weights[row_indices[chosen]] / dataset.rows.weights.mean()
        return [
            FeaturePerturbation(
                model_set, self.column_index, row_indices[chosen], weights, self.options.disagreement_weight
            )
            for model_set in self.model_sets
        ]

    def _create_rng(self, purpose: str) -> np.random.Generator:
        return create_rng(self.dataset.settings.seed, f"perturbation {purpose}", self.column_index)

    @property
    def _missing_value(self) -> float:
        return np.nan if self.options.capabilities.is_differentiable else -1

    def _measure_importance(self, perturbation: FeaturePerturbation) -> np.ndarray:
        """Without a feature, a smooth model uses its mean. Any other errs half as much as a shuffle."""
        values, weights = perturbation.values, perturbation.row_weights
        is_categorical, is_present = (
            self.dataset.encoder.is_categorical[self.column_index],
            np.isfinite(values),
        )
        if self.options.capabilities.is_differentiable and not is_categorical and weights[is_present].any():
            mean = values[is_present] @ (weights[is_present] / weights[is_present].sum())
            return perturbation.measure_distortion(np.full(len(values), mean))
        donors = self._create_rng("shuffle").choice(self._candidate_indices, len(values))
        shuffled = perturbation.model_set.x[donors, self.column_index]
        return perturbation.measure_distortion(shuffled) / 2

    def _list_categorical_families(self, is_exact: bool) -> list[list[QuantizerFamily]]:
        dataset = self.dataset
        categories, data_type = (
            dataset.encoder.categories[self.column_index],
            dataset.encoder.schema.types[self.column_index],
        )
        assert categories is not None
        counts = count_categories(dataset.rows.x[:, self.column_index], len(categories))
        may_merge = self.options.may_merge_categories and not (
            is_exact or getattr(data_type, "ordered", False)
        )
        masks = list_merges(categories, counts, dataset.row_count) if may_merge else []
        distortions = [
            self._measure_perturbations(partial(self._measure_merge, is_kept)) for is_kept in masks
        ]
        pair_count = len(self.model_sets[0].halves.pairs)
        return [
            [
                CategoricalFamily(
                    categories,
                    counts,
                    dataset.row_count,
                    [(is_kept, values[index]) for is_kept, values in zip(masks, distortions, strict=True)],
                )
            ]
            for index in range(pair_count + (pair_count > 1))
        ]

    def _measure_merge(self, is_kept: np.ndarray, perturbation: FeaturePerturbation) -> np.ndarray:
        """Unseen rows never hold the merged category, so to the model their category is unknown."""
        is_merged = np.isin(perturbation.values, np.flatnonzero(~is_kept))
        return perturbation.measure_distortion(np.where(is_merged, self._missing_value, perturbation.values))

    def _list_uniform_families(self, statistics: ColumnStatistics) -> list[QuantizerFamily]:
        step = DERIVATIVE_STEP * statistics.standard_deviation
        distortions = self._measure_perturbations(
            lambda perturbation: perturbation.measure_distortion(perturbation.values + step)
        )
        max_fraction = np.inf if self.options.capabilities.is_linear else NETWORK_VARIANCE_FRACTION
        max_fraction = SPREAD_VARIANCE_FRACTION if self.dataset.settings.all_columns else max_fraction
        sample = self.dataset.rows.x[self._candidate_indices[:MAX_PERTURBED_ROW_COUNT], self.column_index]
        unit_curve = UniformFamily(
            statistics,
            sample,
            lambda errors: float(distortions.max(initial=1e-12) * np.mean((errors / step) ** 2)),
            max_fraction,
        ).build_rd_curve()
        return [
            _ScaledFamily(unit_curve, distortion / distortions.max(initial=1e-12))
            for distortion in distortions.tolist()
        ]

    def _list_non_uniform_families(
        self, statistics: ColumnStatistics, importances: np.ndarray
    ) -> list[QuantizerFamily]:
        fractions = statistics.count_rows(statistics.cell_edges) / statistics.row_count
        matrices = self._measure_perturbations(
            lambda perturbation: perturbation.measure_bin_distortions(fractions)
        )
        if any(target.classes is None for target in self.dataset.targets):
            matrices = matrices + importances[:, None, None] * estimate_tail_distortions(statistics)
        # Under uniform quantization, a cell costs a quarter of what a pair of them does. Boosters see no
        # finer detail than a cell in any case.
        has_finer_detail = (
            len(fractions) < len(statistics.values) and not self.options.capabilities.is_tree_ensemble
        )
        return [
            NonUniformFamily(
                statistics,
                matrix,
                has_finer_detail * float(matrix.diagonal(1)[::2].sum()) / 3,
                self.options.reconstruction,
                self.dataset.settings.all_columns,
            )
            for matrix in matrices
        ]


@dataclass(frozen=True)
class _PenalizedFamily:
    """The quantizers of `family`, as if each row cost `extra_bits` more."""

    family: QuantizerFamily
    extra_bits: float

    def build_rd_curve(self) -> RateDistortionCurve:
        curve = self.family.build_rd_curve()
        return [replace(point, bits_per_row=point.bits_per_row + self.extra_bits) for point in curve]


@dataclass(frozen=True)
class _ScaledFamily:
    """The quantizers of `curve`, for a model to which they matter `factor` times as much."""

    curve: RateDistortionCurve
    factor: float

    def build_rd_curve(self) -> RateDistortionCurve:
        return [replace(point, distortion=self.factor * point.distortion) for point in self.curve]
