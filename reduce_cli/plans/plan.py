"""What all sites share: a recipe, the schema and the drift baselines. Attribute names are the JSON keys."""

import hashlib
import json
from functools import cached_property
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Meta

from reduce_cli.config import Settings
from reduce_cli.data.columns import convert_from_numbers, convert_to_numbers
from reduce_cli.evaluation.recipe import Recipe
from reduce_cli.io.schema import is_categorical_type
from reduce_cli.metadata import Count, Document, Loss, Record, StoredSettings
from reduce_cli.plans.bins import Bin, BinRun, compress_bins, expand_bins
from reduce_cli.plans.drift.baseline import DriftBaseline
from reduce_cli.plans.loss_model import LossModel
from reduce_cli.plans.type_names import parse_type_name
from reduce_cli.quantization.quantizers import BinQuantizer
from reduce_cli.rdz.two_point import PROBABILITY_SCALE
from reduce_cli.reporting.serialization import convert_to_json_value, serialize_json
from reduce_cli.transforms import parse_transforms

PLAN_VERSION = 2
ID_DIGIT_COUNT = 12


class PlanColumn(Record, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    """One input column.

    Attributes:
        name: Its name, after the plan's transforms.
        type: The Arrow type that it is cast to; None if no pilot had a value, so that a file keeps its own.
        bins: Its quantizer; empty if it is exact or dropped.
        baseline: What drift is judged against.
    """

    name: str
    type: str | None = None
    bins: tuple[Bin | BinRun, ...] = ()
    baseline: DriftBaseline | None = None

    @cached_property
    def data_type(self) -> pa.DataType | None:
        return None if self.type is None else parse_type_name(self.type)

    @cached_property
    def quantizer(self) -> BinQuantizer | None:
        if not self.bins:
            return None
        lower, upper, values, high_values, sixteenths = [*zip(*self._expanded_bins, strict=True), (), ()][:5]
        return BinQuantizer(
            lower=lower,
            upper=tuple(np.nextafter(upper, -np.inf).tolist()),
            values=values,
            high_values=high_values,
            high_sixteenths=tuple(map(int, sixteenths)),
        )

    def replace_quantizer(self, quantizer: BinQuantizer) -> PlanColumn:
        """Return the column with the bins of `quantizer`."""
        with np.errstate(over="ignore"):
            upper = np.nan_to_num(np.nextafter(quantizer.upper, np.inf)).tolist()
        fields = (quantizer.lower, upper, quantizer.values, quantizer.high_values, quantizer.high_sixteenths)
        return self.replace(bins=compress_bins(list(zip(*filter(None, fields), strict=True))))

    def validate_bins(self) -> None:
        """Raise ValueError unless the bins are ordered, and hold values of the column's type."""
        data_type = self.data_type
        if self.quantizer is None:
            return
        bins = np.array(self._expanded_bins)
        lower, upper, points, sixteenths = bins[:, 0], bins[:, 1], bins[:, 2:4], bins[:, 4:]
        if not np.isfinite(bins).all() or (lower >= upper).any() or (lower[1:] < upper[:-1]).any():
            raise ValueError(f"the bins of {self.name!r} are out of order")
        if (np.diff(np.column_stack([lower, points, upper])) < 0).any():
            raise ValueError(f"a reconstruction value of {self.name!r} lies outside its bin")
        if ((sixteenths < 0) | (sixteenths > PROBABILITY_SCALE)).any():
            raise ValueError(f"a probability of {self.name!r} is out of range")
        values = points.ravel()
        if (
            data_type is None
            or is_categorical_type(data_type)
            or not np.allclose(convert_to_numbers(convert_from_numbers(values, data_type)), values)
        ):
            raise ValueError(f"the reconstruction values of {self.name!r} are not of type {self.type}")

    @cached_property
    def _expanded_bins(self) -> list[Bin]:
        return list(expand_bins(self.bins))


class Plan(Record, frozen=True, kw_only=True, dict=True):
    """How every site reduces its rows. docs/sites.md describes each key."""

    revision: Count = 0
    family_id: str | None = None
    settings: StoredSettings
    all_rows: bool = False
    all_columns: bool = False
    expected_rows: Annotated[int, Meta(ge=1, le=2**63 - 1)]
    keep_rate: Annotated[float, Meta(gt=0, le=1)]
    loss: Loss
    loss_model: LossModel
    notes: tuple[str, ...] = ()
    classes: tuple[str, ...] | None = None
    other_classes: dict[str, tuple[str, ...]] = {}
    dropped_columns: tuple[str, ...] = ()
    unused_columns: tuple[str, ...] = ()
    fill_values: dict[str, float] = {}
    transforms: tuple[Document, ...] = ()
    columns: tuple[PlanColumn, ...]
    monitored_columns: tuple[PlanColumn, ...] = ()
    # Set only for a plan that was converted from version 1, whose id is a hash of that version's keys
    version_1_id: str | None = None

    @cached_property
    def id(self) -> str:
        """A hash of the content, so that an edited plan is another plan."""
        return self.version_1_id or compute_plan_id(self._content)

    @property
    def root_id(self) -> str:
        """The id of revision 0, which all files of one merge share."""
        return self.family_id or self.id

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe(
            transforms=parse_transforms(self.transforms),
            keep_rate=self.keep_rate,
            quantizers=frozendict(
                {column.name: column.quantizer for column in self.columns if column.quantizer}
            ),
            dropped_columns=self.dropped_columns,
        )

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        """The columns that every file keeps."""
        return tuple(column.name for column in self.columns)

    @property
    def classes_by_target(self) -> dict[str, tuple[str, ...]]:
        first = {self.settings.target: self.classes} if self.settings.target and self.classes else {}
        return first | self.other_classes

    def to_document(self) -> dict[str, Any]:
        """Convert to a dictionary of JSON values."""
        return {"plan_version": PLAN_VERSION, "id": self.id, **self._content}

    def to_bytes(self) -> bytes:
        """Serialize as the JSON file that --plan takes."""
        return serialize_json(self.to_document())

    def validate_content(self) -> None:
        """Raise ValueError or ReduceError unless the plan can be applied."""
        settings = Settings.from_stored(self.settings)
        names = [column.name for column in (*self.columns, *self.monitored_columns)]
        if (
            len(set(names)) < len(names)
            or not settings.targets
            or set(settings.targets) - {*self.column_names}
        ):
            raise ValueError("its columns must differ in name, and include each target")
        if self.classes_by_target.keys() - set(settings.targets):
            raise ValueError("it lists the classes of a column that is not a target")
        for column in (*self.columns, *self.monitored_columns):
            column.validate_bins()
        parse_transforms(self.transforms)

    @cached_property
    def _content(self) -> dict[str, Any]:
        fields = msgspec.structs.asdict(self)
        del fields["version_1_id"]
        return convert_to_json_value(fields)


def compute_plan_id(content: Document) -> str:
    """Hash the JSON `content` of a plan."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:ID_DIGIT_COUNT]


def format_class_labels(classes: pa.Array) -> tuple[str, ...]:
    """Spell `classes` as a plan stores them."""
    return tuple(map(str, classes.to_pylist()))
