"""Rebuilds a DataFrame, with real column names and categorical dtypes, for a user's own estimator."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from reduce_cli.data.columns import convert_from_numbers
from reduce_cli.data.features import MERGED_CATEGORY, FeatureEncoder, FeatureMatrix
from reduce_cli.learners.design import find_common_codes, renumber_codes

# LightGBM and XGBoost refuse these characters in feature names.
_RESERVED_CHARACTERS = re.compile(r'[\[\]{}<":,]')


@dataclass(frozen=True)
class FrameDesign:
    """Converts encoded features to a DataFrame.

    Attributes:
        encoder: The names, types and categories of the features.
        codes_by_column: The categories of the training rows. Any other becomes a missing value.
        has_native_types: Whether times keep their dtypes and names their reserved characters.
    """

    encoder: FeatureEncoder
    codes_by_column: dict[int, np.ndarray]
    has_native_types: bool

    @classmethod
    def from_matrix(cls, train_set: FeatureMatrix, has_native_types: bool) -> FrameDesign:
        """Learn the categories of `train_set`."""
        return cls(train_set.encoder, find_common_codes(train_set, None), has_native_types)

    def transform(self, x: np.ndarray) -> Any:
        return pd.DataFrame(
            {self._get_name(index): self._decode_column(x[:, index], index) for index in range(x.shape[1])}
        )

    def _get_name(self, index: int) -> str:
        name = self.encoder.names[index]
        if self.has_native_types or not _RESERVED_CHARACTERS.search(name):
            return name
        return f"{_RESERVED_CHARACTERS.sub('_', name)}_{index}"

    def _decode_column(self, column: np.ndarray, index: int) -> Any:
        data_type, categories = self.encoder.schema.types[index], self.encoder.categories[index]
        if categories is not None:
            codes = self.codes_by_column[index]
            labels = categories.take(codes[codes < len(categories)]).to_pylist()
            labels += [MERGED_CATEGORY] * (len(codes) - len(labels))
            return pd.Categorical.from_codes(
                np.nan_to_num(renumber_codes(column, codes), nan=-1).astype(int), labels
            )
        if self.has_native_types and pa.types.is_temporal(data_type):
            is_missing = np.isnan(column)
            values = convert_from_numbers(np.where(is_missing, 0, column), data_type)
            return values.take(pa.array(np.arange(len(column)), mask=is_missing)).to_pandas(
                date_as_object=False
            )
        return column
