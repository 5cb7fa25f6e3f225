"""The registry of metrics. To add one, write its class and name it in `METRIC_CLASSES`."""

from reduce_cli.errors import UsageError
from reduce_cli.learners.metrics.base import Metric
from reduce_cli.learners.metrics.deviance import GammaDeviance, PoissonDeviance, TweedieDeviance
from reduce_cli.learners.metrics.pointwise import AbsoluteError, ErrorRate, LogLoss, SquaredError
from reduce_cli.learners.metrics.quantile import PinballLoss
from reduce_cli.learners.metrics.ranking import AreaUnderCurve, AveragePrecision

METRIC_CLASSES: frozendict[str, type[Metric]] = frozendict(
    {
        "mse": SquaredError,
        "mae": AbsoluteError,
        "logloss": LogLoss,
        "error": ErrorRate,
        "auc": AreaUnderCurve,
        "average-precision": AveragePrecision,
        "poisson": PoissonDeviance,
        "gamma": GammaDeviance,
        "tweedie": TweedieDeviance,
        "quantile": PinballLoss,
    }
)


def create_metric(name: str, positive_index: int = 0) -> Metric:
    """Create the metric that --metric spells as `name`, such as "auc" or "tweedie:1.5".

    `positive_index` is the class that a ranking metric treats as positive.
    """
    family, colon, argument = name.partition(":")
    metric_class = METRIC_CLASSES.get(family)
    if metric_class is None or (colon and metric_class.parameter_range is None):
        names = (key + ":X" * bool(value.parameter_range) for key, value in METRIC_CLASSES.items())
        raise UsageError(f"--metric cannot be {name!r}; use one of {', '.join(names)}.")
    if metric_class.parameter_range is None:
        return metric_class(name, positive_index=positive_index)
    low, high = metric_class.parameter_range
    try:
        if low < (parameter := float(argument)) < high:
            return metric_class(name, parameter, positive_index)
    except ValueError:
        pass
    raise UsageError(
        f"--metric {family} takes a number between {low:g} and {high:g}, got {argument!r}; "
        f"write it as {family}:{(low + high) / 2:g}."
    )


def format_score_change(metric_name: str, baseline_error: float, reduced_error: float) -> str:
    """Describe two errors in the metric `metric_name`, such as "AUC 0.912 to 0.911"."""
    return create_metric(metric_name).format_change(baseline_error, reduced_error)
