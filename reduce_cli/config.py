"""What the user requested. Commands and the Python API both describe a run with `Settings`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from reduce_cli.errors import InputError, UsageError
from reduce_cli.metadata import StoredSettings, Task

SAMPLE_WEIGHT_COLUMN = "sample_weight"
DEFAULT_LEARNER = "lightgbm"
# Files of 0.3.1 record no learner where the user named none.
UNRECORDED_LEARNER = "boosting"
SKILL_LOSS_PER_ALPHA = 5  # the default of --max-skill-loss, as a multiple of --alpha

CHOICES = frozendict(
    task=("regression", "classification"),
    method=("best", "paper"),
    procedure=("auto", "ds1", "ds2"),
    codec=("auto", "huffman"),
    sampling=("pca", "stratified", "random"),
)
_EXCLUSIVE_MINIMUMS = frozendict(
    rows=0, strata=0, jobs=0, memory=0, max_bytes=0, n0=1, growth=1, max_skill_loss=0, max_class_loss=0
)
# The stored settings that have a field of the same name and meaning in `Settings`
_SHARED_FIELDS = tuple(
    name for name in StoredSettings.__struct_fields__ if name not in ("target", "task", "other_targets")
)


@dataclass(frozen=True)
class Settings:
    """One field for each flag; docs/commands.md describes them."""

    # The problem
    targets: tuple[str, ...] = ()
    task: Task | None = None  # for every target
    target_tasks: Mapping[str, Task] = frozendict()  # inferred or inherited; `task` takes precedence
    learners: tuple[Any, ...] = (DEFAULT_LEARNER,)  # names, estimators, or functions that return one
    params: Mapping[str, Any] = frozendict()  # KEY, or LEARNER.KEY for one of several learners
    weight: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    exact: tuple[str, ...] = ()
    class_frequencies: tuple[str, ...] = ()
    allow_leak: bool = False

    # The promise. The rows of --test are in the run context.
    alpha: float = 0.01
    method: str = "best"
    metric: str = "mse"
    positive: str | None = None
    confidence: float = 0.95
    max_skill_loss: float | None = None
    max_class_loss: float = 0.25
    group: str | None = None
    time: str | None = None
    independent_rows: bool = False

    # Rows
    share: float = 0.5
    weighted: bool = False
    all_rows: bool = False
    procedure: str = "auto"
    n0: int | None = None
    growth: float = 1.5
    curve_confidence: float = 0.9

    # Bits
    all_columns: bool = False
    max_bytes: int | None = None
    codec: str = "auto"
    keep_order: bool = False

    # Stratified/PCA
    stratpca: bool = False
    sampling: str = "pca"
    rows: int | None = None
    strata: int = 3
    eigenvalue: float = 1.0
    min_correlation: float = 0.15

    # The machine
    seed: int = 0
    memory: int | None = None
    jobs: int | None = None
    scheduler: str | None = None

    # The fields that the user set, as opposed to defaults and inherited values
    explicit_fields: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) is not None and value not in choices:
                raise UsageError(f"--{name} cannot be {value!r}; use one of {', '.join(choices)}.")
        for name, minimum in _EXCLUSIVE_MINIMUMS.items():
            if (value := getattr(self, name)) is not None and not value > minimum:
                raise UsageError(f"--{name.replace('_', '-')} is {value}; give a number above {minimum}.")
        if not 0 < self.alpha < 1:
            raise UsageError(f"--alpha is {self.alpha}; give a fraction between 0 and 1, such as 0.01.")
        if not 0.5 <= self.confidence < 1:
            raise UsageError(f"--confidence is {self.confidence}; give a fraction from 0.5 to below 1.")
        if not 0 < self.share <= 1:
            raise UsageError(f"--share is {self.share}; give a fraction above 0 and at most 1.")
        if not 0 <= self.seed < 2**31:
            raise UsageError(f"--seed is {self.seed}; give an integer from 0 to {2**31 - 1}.")
        if self.group is not None and self.time is not None:
            raise UsageError("--group and --time each define the unseen rows; give only one.")
        if len(set(self.targets)) < len(self.targets):
            raise UsageError(f"--target repeats a column in {list(self.targets)}; name each target once.")
        if self.all_rows and (self.weighted or self.stratpca):
            flag = "--weighted" if self.weighted else "--stratpca"
            raise UsageError(f"--all-rows keeps every row and {flag} samples them; give only one.")

    @classmethod
    def from_stored(
        cls, stored: StoredSettings | None, explicit: Mapping[str, Any] = frozendict()
    ) -> Settings:
        """Overlay the `explicit` field values on the settings that earlier stages `stored`."""
        inherited = {} if stored is None else _convert_stored_settings(stored)
        try:
            cls(**inherited)
        except UsageError as error:
            raise InputError(f"The input carries corrupt settings ({error}); create it again.") from error
        if explicit.keys() & {"group", "time"}:  # a new definition of unseen rows replaces the old one
            inherited |= {"group": None, "time": None}
        if "learners" in explicit and tuple(map(get_learner_name, explicit["learners"])) != inherited.get(
            "learners"
        ):
            inherited.pop("params", None)  # they belong to the earlier learners
        return cls(**{**inherited, **explicit}, explicit_fields=frozenset(explicit))

    def to_stored(self) -> StoredSettings:
        """Extract the settings that travel with the table. The task of each target must be known."""
        tasks = {name: self.get_task(name) for name in self.targets}
        target = self.targets[0] if self.targets else None
        values = {name: getattr(self, name) for name in _SHARED_FIELDS}
        values["learners"] = tuple(map(get_learner_name, self.learners))
        values["params"] = msgspec.to_builtins(dict(self.params), str_keys=True, enc_hook=repr)
        return StoredSettings(
            target=target,
            task=tasks.pop(target) if target else None,
            other_targets={name: task for name, task in tasks.items() if task},
            **values,
        )

    def get_task(self, target: str) -> Task | None:
        """Return the task of `target`, or None if it has yet to be inferred."""
        return self.task or self.target_tasks.get(target)

    @property
    def skill_loss_limit(self) -> float:
        return self.max_skill_loss or SKILL_LOSS_PER_ALPHA * self.alpha


def get_learner_name(learner: Any) -> str:
    """Return a learner's name as files record it: a built-in name, or `module:name`."""
    if isinstance(learner, str):
        return learner
    definition = learner if hasattr(learner, "__name__") else type(learner)
    return f"{definition.__module__}:{definition.__name__}"


def _convert_stored_settings(stored: StoredSettings) -> dict[str, Any]:
    values = {name: getattr(stored, name) for name in _SHARED_FIELDS}
    if stored.target is None:
        return values | {"learners": stored.learners or (DEFAULT_LEARNER,)}
    tasks = {stored.target: stored.task, **stored.other_targets}
    return values | {
        "targets": tuple(tasks),
        "target_tasks": frozendict({name: task for name, task in tasks.items() if task}),
        "learners": stored.learners or (UNRECORDED_LEARNER,),
    }
