"""Estimates the loss of a merge from the number of input rows that it covers."""

import math
from collections.abc import Sequence
from decimal import ROUND_FLOOR, ROUND_HALF_EVEN, Context
from typing import Annotated

from msgspec import Meta

from reduce_cli.metadata import Decay, LossTerm, Record, RunMetadata, Selection

# Detail that is worthless on the expected rows can matter on more. The quantization loss is assumed to
# double with each sixteenfold increase.
QUANTIZATION_GROWTH_EXPONENT = 0.25
# That of least squares, whose loss grows fastest as rows are removed. It is assumed where none was measured.
STEEPEST_DECAY = 0.5
# The fractions of the margin that the plan inside a run's report expects to lose. No fit checks them.
RUN_ROW_FRACTION, RUN_QUANTIZATION_FRACTION = 1 / 4, 1 / 8
# Version 1 states one figure, for 0.8 to 2 times the expected rows. These fractions of it cover that range.
VERSION_1_ROW_FRACTION, VERSION_1_QUANTIZATION_FRACTION = 0.55, 0.24
STORED_DIGIT_COUNT = 2  # every file embeds the model, and further digits are noise


class LossModel(Record, frozen=True, kw_only=True):
    """The loss of the merged files of a plan, as a power law of their input rows.

    Attributes:
        expected_rows: The input rows at which both losses are stated.
        row_loss: The loss from sampling.
        quantization_loss: The loss from quantization and dropped columns.
        decay: The factor on `row_loss` for each doubling of the input rows.
        reference_rows: Below this many input rows, fewer are kept than `quantization_loss` was measured on,
            and it grows like `row_loss`.
    """

    expected_rows: Annotated[int, Meta(ge=1, le=2**63 - 1)]
    row_loss: LossTerm = 0.0
    quantization_loss: LossTerm = 0.0
    decay: Decay = STEEPEST_DECAY
    reference_rows: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0

    @classmethod
    def from_metadata(cls, metadata: RunMetadata) -> LossModel | None:
        """Read the model that a planned or merged file carries in `metadata`; None if it has none."""
        selection = metadata.selection
        if not (metadata.plan_id and metadata.settings and selection and selection.expected_rows):
            return None
        upper = metadata.loss.upper if metadata.loss else None
        if metadata.decay is None:
            if upper is None and metadata.drifted_columns:  # 0.3.1 omits the figure from such a file
                upper = metadata.settings.alpha
            return cls.from_version_1(
                selection.expected_rows, selection.rate or 1.0, metadata.settings.alpha, upper
            )
        row_loss, quantization_loss = metadata.row_loss or 0.0, metadata.quantization_loss
        if quantization_loss is None:  # this includes what any later stage has lost
            quantization_loss = max(round((upper or 0) - row_loss, 12), 0)
        return cls(
            expected_rows=selection.expected_rows,
            row_loss=row_loss,
            quantization_loss=quantization_loss,
            decay=metadata.decay,
            reference_rows=metadata.reference_rows or 0,
        )

    @classmethod
    def from_version_1(
        cls, expected_rows: int, keep_rate: float, alpha: float, upper: float | None
    ) -> LossModel:
        """Model a plan of version 1 that states the loss `upper`, which is None for one inside a report."""
        if upper is None:
            row_loss, quantization_loss = RUN_ROW_FRACTION * alpha, RUN_QUANTIZATION_FRACTION * alpha
        else:
            upper = min(max(upper, 0), alpha)
            row_loss, quantization_loss = (
                VERSION_1_ROW_FRACTION * upper,
                VERSION_1_QUANTIZATION_FRACTION * upper,
            )
            quantization_loss += row_loss * (keep_rate >= 1)
        return cls(
            expected_rows=expected_rows,
            row_loss=row_loss * (keep_rate < 1),
            quantization_loss=quantization_loss,
        )

    def estimate_loss(self, row_count: int) -> float:
        """Estimate the loss of files that cover `row_count` input rows."""
        return self._estimate_row_loss(row_count) + self._estimate_quantization_loss(row_count)

    def find_min_row_count(self, alpha: float) -> int | None:
        """Find about the fewest input rows whose loss is within `alpha`; None if no number is."""
        counts = (math.ceil(self.expected_rows * 2 ** (step / 8)) for step in range(-160, 80))
        return next((count for count in counts if self.estimate_loss(count) <= alpha), None)

    def round_for_storage(self) -> LossModel:
        """Round to `STORED_DIGIT_COUNT` digits, which adds at most 5% to the loss at the expected rows."""
        return self.replace(
            row_loss=round_to_digits(self.row_loss),
            quantization_loss=round_to_digits(self.quantization_loss),
            decay=round_to_digits(self.decay, ROUND_FLOOR),
            reference_rows=int(round_to_digits(min(self.reference_rows, self.expected_rows), ROUND_FLOOR)),
        )

    def store_in(self, metadata: RunMetadata) -> RunMetadata:
        """Return `metadata` with this model, omitting what `loss` implies to keep small files short."""
        upper = metadata.loss.upper if metadata.loss else None
        is_implied = upper is not None and math.isclose(upper, self.row_loss + self.quantization_loss)
        return metadata.replace(
            selection=(metadata.selection or Selection()).replace(expected_rows=self.expected_rows),
            row_loss=self.row_loss or None,
            quantization_loss=None if is_implied else self.quantization_loss,
            decay=self.decay,
            reference_rows=self.reference_rows or None,
        )

    def _scale_by_rows(self, row_count: int, reference_row_count: int) -> float:
        return self.decay ** math.log2(max(row_count, 1) / max(reference_row_count, 1))

    def _estimate_row_loss(self, row_count: int) -> float:
        return self.row_loss * self._scale_by_rows(row_count, self.expected_rows)

    def _estimate_quantization_loss(self, row_count: int) -> float:
        growth = max(row_count / self.expected_rows, 1) ** QUANTIZATION_GROWTH_EXPONENT
        return self.quantization_loss * growth * max(self._scale_by_rows(row_count, self.reference_rows), 1)


def combine_models(models: Sequence[LossModel], row_counts: Sequence[int]) -> LossModel:
    """Average `models`, each weighted by its input rows in `row_counts`, into one for all those rows.

    A weighted sample's variance is linear in its parts' inverse keep rates, and so the row loss is too.
    """
    if len(set(models)) == 1:
        return models[0]
    total, expected_rows = sum(row_counts), max(model.expected_rows for model in models)
    fractions = [(count + (not total)) / (total or len(models)) for count in row_counts]
    unit = LossModel(
        expected_rows=expected_rows,
        row_loss=1.0,
        quantization_loss=1.0,
        decay=min(model.decay for model in models),
        reference_rows=max(model.reference_rows for model in models),
    )
    row_loss = math.sumprod(fractions, (model._estimate_row_loss(total) for model in models))
    quantization_loss = math.sumprod(
        fractions, (model._estimate_quantization_loss(total) for model in models)
    )
    return unit.replace(
        row_loss=row_loss / unit._estimate_row_loss(total),
        quantization_loss=quantization_loss / unit._estimate_quantization_loss(total),
    )


def round_to_digits(value: float, rounding: str = ROUND_HALF_EVEN) -> float:
    """Round `value` to `STORED_DIGIT_COUNT` significant digits, by the `rounding` mode of `decimal`."""
    return float(Context(STORED_DIGIT_COUNT, rounding).create_decimal(f"{value:.12g}"))
