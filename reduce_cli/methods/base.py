"""The interface of a reduction method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from reduce_cli.config import Settings
from reduce_cli.data.dataset import Dataset
from reduce_cli.io import Source
from reduce_cli.learners.context import FitContext
from reduce_cli.metadata import RunMetadata
from reduce_cli.search.optimizer import SearchResult


@dataclass(frozen=True)
class ReductionRequest:
    """The input of one stage.

    Attributes:
        dataset: The rows to reduce. Its source may carry the reference rows of an earlier stage.
        context: The learners.
        metadata: What the stages so far have recorded.
        compute_encoded_size: Gives the bytes of a result as an .rdz file.
        max_kept_row_count: See `SearchConstraints`.
    """

    dataset: Dataset
    context: FitContext
    metadata: RunMetadata
    compute_encoded_size: Callable[[ReductionResult], int]
    max_kept_row_count: int | None = None

    @property
    def settings(self) -> Settings:
        return self.dataset.settings


@dataclass(frozen=True)
class ReductionResult:
    """The reduced `rows`, the keys that the stage sets in `metadata`, and its `search`, if any."""

    rows: Source
    metadata: RunMetadata
    search: SearchResult | None = None


class ReductionMethod(Protocol):
    """Each method reduces rows, and then columns. A module with these functions implements it."""

    def downsample_rows(self, request: ReductionRequest) -> ReductionResult:
        """Keep fewer rows, for the fraction --share of the margin."""

    def quantize_columns(self, request: ReductionRequest) -> ReductionResult:
        """Store the columns more coarsely, for what is left of the margin."""
