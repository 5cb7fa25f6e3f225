"""A way of reducing a table: which rows to keep, and how to store each column."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reduce_cli.data.dataset import Dataset, EncodedRows
from reduce_cli.data.features import FeatureEncoder, FeatureMatrix
from reduce_cli.metadata import Record
from reduce_cli.quantization.quantizers import BinQuantizer, CategoryQuantizer, Quantizer
from reduce_cli.sampling.base import Sample
from reduce_cli.transforms import Transform


class Recipe(Record, frozen=True, kw_only=True, omit_defaults=True, cache_hash=True):
    """A procedure that can be applied to any rows, unless its own are fixed. The default changes nothing.

    Attributes:
        transforms: Applied first.
        sampler: The kind of sampler.
        keep_rate: The fraction of the rows to keep.
        samples_first: Whether rows are selected without knowledge of the quantizers, as in a pipe.
        quantizers: By column name. Other columns stay exact.
        dropped_columns: The features to leave out.
        fixed_row_indices: The working rows to keep, in place of a new sample; empty if there are none.
        fixed_weights: Their sampling weights; empty if there are none.
        fold_recipes: For each held-out fold, the columns that the same procedure chooses without its rows. A
            quantizer that has seen the held-out rows scores better on them than it is, by more than a margin.
    """

    transforms: tuple[Transform, ...] = ()
    sampler: str = "random"
    keep_rate: float = 1.0
    samples_first: bool = False
    quantizers: frozendict[str, Quantizer] = frozendict()
    dropped_columns: tuple[str, ...] = ()
    fixed_row_indices: tuple[int, ...] = ()
    fixed_weights: tuple[float, ...] = ()
    fold_recipes: tuple[Recipe, ...] = ()

    def select_fold(self, fold_index: int) -> Recipe:
        """Return the recipe to evaluate on the fold at `fold_index`."""
        columns = self.fold_recipes[fold_index] if self.fold_recipes else self
        return self.replace(
            quantizers=columns.quantizers, dropped_columns=columns.dropped_columns, fold_recipes=()
        )

    def fix_sample(self, sample: Sample) -> Recipe:
        """Return the recipe that keeps exactly the rows of `sample`."""
        weights = () if sample.weights is None else tuple(sample.weights.tolist())
        return self.replace(fixed_row_indices=tuple(sample.row_indices.tolist()), fixed_weights=weights)

    def get_fixed_sample(self) -> Sample | None:
        """Return the sample that `fix_sample` stored, if any."""
        if not self.fixed_row_indices:
            return None
        return Sample(
            np.array(self.fixed_row_indices), np.array(self.fixed_weights) if self.fixed_weights else None
        )


@dataclass(frozen=True, eq=False)
class RecipeDecoder:
    """Gives the working rows of the already transformed `dataset` as they will decode under `recipe`."""

    dataset: Dataset
    recipe: Recipe

    @cached_property
    def is_kept(self) -> np.ndarray:
        dropped_names = set(self.recipe.dropped_columns)
        return np.array([name not in dropped_names for name in self.dataset.encoder.names])

    def take_rows(self, row_indices: np.ndarray) -> FeatureMatrix:
        return self.decode_rows(row_indices).get_matrix()

    def take_targets(self, row_indices: np.ndarray) -> FeatureMatrix:
        rows = self.dataset.rows.select_columns(np.zeros_like(self.is_kept)).take_rows(row_indices)
        return self._quantize_rows(rows, None).get_matrix()

    def decode_rows(self, row_indices: np.ndarray, rng: np.random.Generator | None = None) -> EncodedRows:
        """Decode the rows at `row_indices`. `rng` picks between the two points of a bin."""
        rows = self.dataset.rows.take_rows(row_indices)
        if not self.is_kept.all():
            rows = replace(rows, x=rows.x[:, self.is_kept], encoder=self._kept_encoder)
        return self._quantize_rows(rows, rng)

    @cached_property
    def _kept_encoder(self) -> FeatureEncoder:
        return self.dataset.encoder.select_columns(self.is_kept)

    def _quantize_rows(self, rows: EncodedRows, rng: np.random.Generator | None) -> EncodedRows:
        """Quantize the copy `rows` in place."""
        for index, (name, categories) in enumerate(
            zip(rows.encoder.names, rows.encoder.categories, strict=True)
        ):
            match self.recipe.quantizers.get(name):
                case BinQuantizer() as quantizer:
                    rows.x[:, index] = quantizer.quantize_numbers(rows.x[:, index], rng)
                case CategoryQuantizer() as quantizer:
                    rows.x[:, index] = quantizer.quantize_codes(rows.x[:, index], categories)
        for index, target in enumerate(rows.targets):
            if isinstance(target_quantizer := self.recipe.quantizers.get(target.name), BinQuantizer):
                rows.y[:, index] = target_quantizer.quantize_numbers(rows.y[:, index], rng)
        return rows
