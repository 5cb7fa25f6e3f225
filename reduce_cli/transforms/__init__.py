"""Transforms that replace columns. Reports and files store them as JSON, to be applied to new rows."""

from reduce_cli.transforms.base import make_unique_names
from reduce_cli.transforms.class_frequencies import ClassFrequencies, fit_class_frequencies
from reduce_cli.transforms.pca import PcaBasis
from reduce_cli.transforms.projection import (
    Transform,
    apply_transforms,
    get_frequency_columns,
    parse_transforms,
    project_source,
    serialize_transforms,
    transform_dataset,
)

__all__ = [
    "ClassFrequencies",
    "PcaBasis",
    "Transform",
    "apply_transforms",
    "fit_class_frequencies",
    "get_frequency_columns",
    "make_unique_names",
    "parse_transforms",
    "project_source",
    "serialize_transforms",
    "transform_dataset",
]
