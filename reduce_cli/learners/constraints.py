"""Monotone constraints: a direction for each feature, given by column name or as a list in column order."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from reduce_cli.errors import UsageError


def map_constraints(constraints: Any, names: Sequence[str]) -> dict[str, Any]:
    """Map those of the features `names` that `constraints` refers to, to their directions.

    `constraints` is a mapping by name, a sequence, text such as "(1,0,-1)", or None. Raises `UsageError` if
    it does not match `names`, since a library would ignore a misspelled name.
    """
    if constraints is None:
        return {}
    if isinstance(constraints, Mapping):
        if unknown_names := [name for name in constraints if name not in names]:
            raise UsageError(
                f"The monotone constraint on {unknown_names[0]!r} names no feature; correct or remove it."
            )
        return dict(constraints)
    directions = constraints.strip("()[]").split(",") if isinstance(constraints, str) else constraints
    if (direction_count := np.size(directions)) != len(names):
        raise UsageError(
            f"There are {direction_count} monotone constraints for {len(names)} features; "
            'give them by column name, as in {"price": -1}.'
        )
    return dict(zip(names, np.ravel(directions).tolist(), strict=True))


def list_constraints(constraints: Any, names: Sequence[str], is_used: np.ndarray) -> list[Any]:
    """List the direction in `constraints` of each of the features `names` that the mask `is_used` marks."""
    direction_by_name = map_constraints(constraints, names)
    return [direction_by_name.get(names[index], 0) for index in np.flatnonzero(is_used).tolist()]
