"""What a search is asked for."""

from dataclasses import dataclass

from reduce_cli.data.dataset import Dataset
from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.search.budget import ConsumedBudget

MIN_ROW_COUNT = 200  # on fewer rows, a bound from their own scatter cannot be trusted


@dataclass(frozen=True)
class SearchConstraints:
    """The goal of a search.

    Attributes:
        margin: The loss that this stage may add.
        confidence: The confidence of its bound.
        base_recipe: What is settled already, and the kind of sampler.
        base_loss: The expected loss of `base_recipe` itself.
        may_drop_rows: Whether the keep rate may fall below that of `base_recipe`.
        may_quantize: Whether columns may be quantized or dropped.
        is_final: Whether no later stage or site draws rows anew, so that they may be fixed.
        is_conservative: Whether the working rows cannot show all that quantization would cost.
        total_row_count: The rows that the margin is against, where those are more than the working rows.
        max_kept_row_count: If the learning curve asks for more rows, the search raises `CurveNotFlatError`.
        exact_columns: Columns to store exactly, besides those of --exact.
        may_merge_categories: Whether rare categories may be merged.
        prefers_lattices: Whether a tree ensemble's bins should be of one width, as a plan's are.
        max_sampled_rate: An extrapolated keep rate above this becomes 1, and its margin goes to bits.
    """

    margin: float
    confidence: float
    base_recipe: Recipe = Recipe()
    base_loss: float = 0.0
    may_drop_rows: bool = True
    may_quantize: bool = True
    is_final: bool = False
    is_conservative: bool = False
    total_row_count: int | None = None
    max_kept_row_count: int | None = None
    exact_columns: tuple[str, ...] = ()
    may_merge_categories: bool = True
    prefers_lattices: bool = False
    max_sampled_rate: float = 1.0

    @classmethod
    def from_budget(
        cls, dataset: Dataset, consumed: ConsumedBudget, margin_fraction: float = 1.0, is_last: bool = True
    ) -> SearchConstraints:
        """Give a stage on `dataset` `margin_fraction` of what `consumed` leaves.

        The significance level is divided like the margin: a first stage takes half unless it `is_last`.
        """
        settings = dataset.settings
        significance_level = round((consumed.confidence or 1) - settings.confidence, 9)
        if consumed.basis is None and (margin_fraction < 1 or not is_last):
            significance_level /= 2
        margin = (
            margin_fraction * consumed.compute_remaining_margin(settings.alpha)
            if significance_level > 0
            else 0.0
        )
        total_row_count = None if dataset.is_complete else dataset.labelled_row_count
        return cls(margin, 1 - max(significance_level, 1e-9), total_row_count=total_row_count)
