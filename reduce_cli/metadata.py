"""What a run records about itself. The attribute names are the keys of the report."""

from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct

type Task = Literal["regression", "classification"]
type Count = Annotated[int, Meta(ge=0)]
type LossTerm = Annotated[float, Meta(ge=0, le=1e30)]
type Decay = Annotated[float, Meta(ge=0.1, le=1)]
# A JSON object whose types are defined, and validated, by a higher layer.
type Document = dict[str, Any]


class Record(Struct, frozen=True, kw_only=True):
    """An immutable value that converts to and from JSON."""

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


class StoredSettings(Record, frozen=True, kw_only=True):
    """The settings that later stages inherit. `config.Settings` describes each."""

    target: str | None = None
    task: Task | None = None
    other_targets: dict[str, Task] = {}
    alpha: float = 0.01
    method: str = "best"
    learners: tuple[str, ...] = ()  # empty in files of 0.3.1 for its default, boosting
    params: dict[str, Any] = {}
    metric: str = "mse"
    positive: str | None = None
    confidence: float = 0.95
    max_skill_loss: float | None = None
    max_class_loss: float = 0.25
    weight: str | None = None
    keep: tuple[str, ...] = ()
    exact: tuple[str, ...] = ()
    group: str | None = None
    time: str | None = None
    independent_rows: bool = False
    allow_leak: bool = False
    seed: int = 0
    keep_order: bool = False


class Loss(Record, frozen=True, kw_only=True):
    """The relative increase in error on unseen rows. Without a `confidence`, `upper` is not a bound."""

    estimate: float | None = None
    upper: float | None = None
    confidence: float | None = None
    basis: str | None = None


class PairLoss(Record, frozen=True, kw_only=True):
    """The loss of one learner on one target."""

    target: str
    learner: str
    estimate: float | None
    upper: float | None


class Selection(Record, frozen=True, kw_only=True, omit_defaults=True):
    """How the rows were sampled."""

    kind: str = "all"
    rate: float | None = None
    pinned: bool = False  # the very rows of the file were evaluated, on a fixed hold-out fold
    leaves: bool = False  # the rows were balanced by leaves
    expected_rows: Count | None = None  # of the plan
    input: str | None = None  # a fingerprint of the table that a plan was applied to
    # For columns that other files of the plan lack, the value that a merge gives their rows
    fill_values: dict[str, float] | None = None


class Holdout(Record, frozen=True, kw_only=True):
    """How rows were held out, and the columns that were inferred to be entity ids or times."""

    description: str
    inferred_entities: tuple[str, ...] = ()
    inferred_times: tuple[str, ...] = ()


class CurvePoint(Record, frozen=True, kw_only=True):
    rows: Count
    mse: float | None  # the error of --metric


class CurveFit(Record, frozen=True, kw_only=True, omit_defaults=True):
    points: tuple[CurvePoint, ...] = ()  # under --method best
    gamma: tuple[float | None, ...] = ()  # under --method paper, with their t statistics
    t: tuple[float | None, ...] = ()


class LearningCurveRecord(Record, frozen=True, kw_only=True, omit_defaults=True):
    points: tuple[CurvePoint, ...]
    margin: float
    fit: CurveFit | None
    reference_mse: float | None = None
    learner: str | None = None
    procedure: str | None = None
    flattens: bool | None = None


class CandidateRecord(Record, frozen=True, kw_only=True):
    """A recipe that the search considered. `bytes` is the search's estimate."""

    rows: Count
    bytes: Count | None
    loss: float | None
    upper: float | None
    chosen: bool


class RunMetadata(Record, frozen=True, kw_only=True):
    """The report so far. It travels with a table between stages; None means that a key does not apply."""

    stages: tuple[str, ...] | None = None
    settings: StoredSettings | None = None
    rows_in: Count | None = None
    columns_in: Count | None = None
    bytes_in: Count | None = None
    reading: Document | None = None
    pandas_dtypes: dict[str, tuple[str, ...]] | None = None
    timings: dict[str, float] | None = None
    fit_count: float | None = None
    notes: tuple[str, ...] | None = None
    warnings: tuple[str, ...] | None = None

    loss: Loss | None = None
    losses: tuple[PairLoss, ...] | None = None
    loss_by_class: dict[str, float | None] | None = None
    baseline_error: float | None = None
    constant_error: float | None = None
    skill_lost: float | None = None
    holdout: Holdout | None = None

    n_min: Count | None = None
    selection: Selection | None = None
    rows_left_out: dict[str, Count] | None = None
    learning_curve: LearningCurveRecord | None = None
    candidates: tuple[CandidateRecord, ...] | None = None

    M_j: float | None = None
    j: str | None = None
    xi_i: dict[str, float | None] | None = None
    M_i: dict[str, float | None] | None = None
    levels: dict[str, Count | None] | None = None
    dropped_columns: tuple[str, ...] | None = None
    stratpca: Document | None = None
    transforms: tuple[Document, ...] | None = None
    excluded_columns: tuple[str, ...] | None = None
    target_fingerprint: str | None = None

    plan: Document | None = None
    plan_id: str | None = None
    drifted_columns: tuple[str, ...] | None = None
    family_id: str | None = None  # the id of revision 0, if the plan is a later revision
    revision: Count | None = None
    # See `plans.loss_model.LossModel`. Without `quantization_loss`, that is `loss.upper` minus `row_loss`.
    row_loss: LossTerm | None = None
    quantization_loss: LossTerm | None = None
    decay: Decay | None = None
    reference_rows: Count | None = None
    merged: tuple[str, ...] | None = None

    def merge_update(self, update: RunMetadata) -> RunMetadata:
        """Overlay the keys that a stage set in `update`. Notes and lists of columns accumulate."""
        changes = {name: value for name, value in msgspec.structs.asdict(update).items() if value is not None}
        for name in ("notes", "dropped_columns", "excluded_columns"):
            changes[name] = tuple(dict.fromkeys([*(getattr(self, name) or ()), *changes.get(name, ())]))
        if update.fit_count is not None:
            changes["fit_count"] = round((self.fit_count or 0) + update.fit_count, 1)
        return self.replace(**changes)

    def append_stage(self, name: str, seconds: float) -> RunMetadata:
        """Record that the stage `name` ran for `seconds`."""
        timings = {**(self.timings or {}), name: round(seconds, 3)}
        return self.replace(stages=(*(self.stages or ()), name), timings=timings)
