"""The registry of learners. To add one, write its class and name it in `LEARNER_CLASSES`."""

from collections.abc import Mapping
from typing import Any

from reduce_cli.config import Settings, get_learner_name
from reduce_cli.errors import UsageError
from reduce_cli.learners.base import Learner
from reduce_cli.learners.boosting import BoostingLearner
from reduce_cli.learners.custom import CustomLearner, import_definition
from reduce_cli.learners.forest import ForestLearner
from reduce_cli.learners.lightgbm import LightGbmLearner
from reduce_cli.learners.linear import LinearLearner
from reduce_cli.learners.metrics.base import Metric
from reduce_cli.learners.mlp import NetworkLearner
from reduce_cli.learners.xgboost import XgboostLearner
from reduce_cli.metadata import Task

LEARNER_CLASSES: frozendict[str, type[Learner]] = frozendict(
    lightgbm=LightGbmLearner,
    xgboost=XgboostLearner,
    boosting=BoostingLearner,
    linear=LinearLearner,
    mlp=NetworkLearner,
    forest=ForestLearner,
)


def create_learner(
    definition: Any, task: Task, metric: Metric, params: Mapping[str, Any] = frozendict()
) -> Learner:
    """Create a learner, without validating it.

    Args:
        definition: A built-in name, `module:name`, an estimator, or a function that returns one.
        task: What it predicts.
        metric: The error that it is scored by.
        params: The user's parameters for it.
    """
    name = get_learner_name(definition)
    if name in LEARNER_CLASSES:
        return LEARNER_CLASSES[name](name, task, metric, params)
    if ":" not in name:
        raise UsageError(
            f"There is no learner {name!r}; use one of {', '.join(LEARNER_CLASSES)}, or module:name."
        )
    return CustomLearner(
        name, task, metric, params, import_definition(name) if isinstance(definition, str) else definition
    )


def create_learners(settings: Settings, task: Task, metric: Metric) -> tuple[Learner, ...]:
    """Create the learners of `settings` for one `task` and `metric`, without validating them."""
    names = [get_learner_name(definition) for definition in settings.learners]
    foreign_names = [name for name in names if name not in LEARNER_CLASSES]
    if foreign_names and "learners" not in settings.explicit_fields:  # importing runs code
        raise UsageError(
            f"The input names the learner {foreign_names[0]!r}, which is not imported on a file's word; "
            "repeat it with --learner if you trust it."
        )
    params_by_name: dict[str, dict[str, Any]] = {name: {} for name in names}
    for qualified_key, value in settings.params.items():
        owner, _, key = qualified_key.rpartition(".")
        if owner and owner not in params_by_name:
            raise UsageError(
                f"--param {qualified_key} is for a learner that is not in use; add --learner {owner}."
            )
        for name in [owner] if owner else names:
            params_by_name[name][key] = value
    return tuple(
        create_learner(definition, task, metric, params_by_name[name])
        for definition, name in zip(settings.learners, names, strict=True)
    )
