"""Every shared flag, declared once. A flag's parameter name is its field of `Settings` or `ReadOptions`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import click
from click import Choice, FloatRange, IntRange

from reduce_cli.cli import values
from reduce_cli.cli.declaration import Section, declare_option, declare_setting
from reduce_cli.config import SKILL_LOSS_PER_ALPHA

PATH = click.Path(allow_dash=True, readable=False)
_COLUMNS: Mapping[str, Any] = frozendict(metavar="COL", multiple=True)
_COLUMN: Mapping[str, Any] = frozendict(_COLUMNS, callback=values.require_single_value)
_FRACTION: Mapping[str, Any] = frozendict(type=values.parse_fraction, metavar="F")
_COUNT: Mapping[str, Any] = frozendict(type=IntRange(1), metavar="N")

_declare_model = partial(declare_setting, Section.MODEL)
_declare_margin = partial(declare_setting, Section.MARGIN)
_declare_holdout = partial(declare_setting, Section.HOLDOUT)
_declare_content = partial(declare_setting, Section.CONTENT)
_declare_paper = partial(declare_setting, Section.PAPERS)
_declare_resource = partial(declare_setting, Section.RESOURCES)
_declare_reading = partial(declare_option, Section.READING)
_declare_output = partial(declare_option, Section.OUTPUT)

INPUT_FILE = [click.argument("input", type=PATH, required=False)]
INPUT_TABLE = [click.argument("input", metavar="[INPUT]...", type=PATH, nargs=-1)]

MODEL = [
    _declare_model("--target", "The column to predict. Repeatable.", "targets", **_COLUMNS),
    _declare_model("--task", "Inferred where the target is unambiguous."),
    _declare_model(
        "--learner",
        "lightgbm, xgboost, boosting, linear, mlp, forest or module:name. Repeatable.",
        "learners",
        metavar="NAME",
        multiple=True,
        shell_complete=values.complete_learner,
    ),
    _declare_model(
        "--param",
        "A parameter of the learner, as JSON or a word; LEARNER.KEY for one of several. Repeatable.",
        "params",
        metavar="KEY=VALUE",
        multiple=True,
        callback=values.parse_parameters,
    ),
    _declare_model("--weight", "The column of weights for fitting and scoring.", **_COLUMN),
    _declare_model("--allow-leak", "Continue although one column determines the target."),
]
MARGIN = [
    _declare_margin("--alpha", "The allowed relative increase in error, such as 0.01 or 1%.", **_FRACTION),
    _declare_margin(
        "--metric",
        "mse, mae, poisson, gamma, tweedie:P, quantile:Q, logloss, error, auc or average-precision.",
        metavar="NAME",
        multiple=True,
        callback=values.require_single_value,
        shell_complete=values.complete_metric,
    ),
    _declare_margin(
        "--positive",
        "The positive class of auc and average-precision.  [default: the rarer]",
        metavar="LABEL",
    ),
    _declare_margin("--confidence", "The confidence that the margin holds.", **_FRACTION),
    _declare_margin(
        "--max-skill-loss",
        "The fraction of its gain over a constant that the model may lose; 1 turns this guard off."
        f"  [default: {SKILL_LOSS_PER_ALPHA} times alpha]",
        **_FRACTION,
    ),
    _declare_margin(
        "--max-class-loss",
        "The fraction of its average precision that a class may lose; 1 turns this guard off.",
        **_FRACTION,
    ),
]
SHARE = [_declare_margin("--share", "The fraction of the margin to spend on this stage.", **_FRACTION)]
HOLDOUT = [
    _declare_holdout("--group", "Evaluate on other groups of this column.", **_COLUMN),
    _declare_holdout("--time", "Evaluate on rows that are later in this column.", **_COLUMN),
    declare_option(
        Section.HOLDOUT, "--test", type=PATH, multiple=True, help="Evaluate on this table. Repeatable."
    ),
    _declare_holdout("--independent-rows", "Do not infer an entity id or a time column to hold out by."),
]
VALIDATION = [
    declare_option(
        Section.HOLDOUT, "--validation", type=PATH, help="First move 15% of the raw rows to this file."
    )
]

DROP = [_declare_content("--drop", "Omit a column. Repeatable.", **_COLUMNS)]
KEEP = [_declare_content("--keep", "Store a column exactly, but not as a feature. Repeatable.", **_COLUMNS)]
QUANTIZATION = [
    _declare_content("--exact", "Store a feature exactly. Repeatable.", **_COLUMNS),
    _declare_content("--all-columns", "Keep even the columns that the learner does not need."),
]
ALL_ROWS = [_declare_content("--all-rows", "Keep every row, and spend the whole margin on quantization.")]
WEIGHTED = [_declare_content("--weighted", "Sample informative rows, and add the column sample_weight.")]
KEEP_ORDER = [_declare_content("--keep-order", "Keep reduced rows in the input's order, which costs bytes.")]

METHOD = [_declare_paper("--method", "'paper' is the published procedure, which has no confidence bound.")]
CODEC = [_declare_paper("--codec", "'huffman' is the paper's coding; 'auto' is smaller.")]
FREQUENCIES = [
    _declare_paper(
        "--class-frequencies",
        "Replace a categorical column, or a one-hot group, by its class frequencies. Repeatable.",
        **_COLUMNS,
    )
]
PAPER_SAMPLING = [
    _declare_paper("--procedure", "The paper's sampling procedure."),
    _declare_paper("--n0", "Rows in the first sample of the learning curve.", type=IntRange(2), metavar="N"),
    _declare_paper(
        "--growth", "The ratio a between sample sizes.", type=FloatRange(1, min_open=True), metavar="A"
    ),
    _declare_paper(
        "--curve-confidence",
        "The confidence of DS2's t-tests.",
        type=FloatRange(0, 1, min_open=True, max_open=True),
        metavar="F",
    ),
]
STRATPCA = [
    _declare_paper("--rows", "Stratified/PCA: rows to keep; by default, the margin decides.", **_COUNT),
    _declare_paper("--strata", "Stratified/PCA: intervals of a continuous target.", **_COUNT),
    _declare_paper(
        "--eigenvalue",
        "Stratified/PCA: keep the components above this: kaiser, jolliffe or a number.",
        type=values.parse_eigenvalue,
        metavar="X",
    ),
    _declare_paper(
        "--min-correlation",
        "Stratified/PCA: also keep the components with this correlation to the target.",
        type=FloatRange(0, 1),
        metavar="R",
    ),
]

SEED = [declare_setting(Section.GENERAL, "--seed", "The seed of every random choice.", type=int, metavar="N")]
RESOURCES = [
    _declare_resource("--memory", "The memory limit, such as 2GB.", type=values.parse_size, metavar="SIZE"),
    _declare_resource("--jobs", "The number of CPUs to use.", **_COUNT),
]
CLUSTER = [_declare_resource("--scheduler", "Run on the Dask cluster at this address.", metavar="ADDRESS")]

READING = [
    _declare_reading(
        "--encoding", type=values.parse_encoding, metavar="NAME", help="The text encoding.  [default: utf-8]"
    ),
    _declare_reading("--delimiter", type=values.parse_delimiter, metavar="CHAR", help="The cell separator."),
    _declare_reading(
        "--escape", type=values.parse_escape, metavar="CHAR", help="The escape character inside quoted cells."
    ),
    _declare_reading("--decimal", type=Choice([".", ","]), help="The decimal separator."),
    _declare_reading("--header/--no-header", default=None, help="Whether the first row names the columns."),
    _declare_reading("--skip-rows", type=IntRange(0), metavar="N", help="Lines to skip above the table."),
    _declare_reading("--date-order", type=Choice(["dmy", "mdy", "ymd"]), help="How to read 01/02/03."),
    _declare_reading(
        "--missing", metavar="WORD", multiple=True, help="Another spelling of a missing value. Repeatable."
    ),
    _declare_reading("--text", help="Read a column as text, from Parquet too. Repeatable.", **_COLUMNS),
]

OUTPUT = [
    _declare_output("-o", "--output", type=PATH, help="A file or an s3:// URI.  [default: stdout]"),
    _declare_output("--overwrite", is_flag=True, help="Replace existing outputs."),
]
FORMAT = [_declare_output("--format", type=Choice(["parquet", "csv"]), help="[default: by the extension]")]
REPORT = [
    _declare_output("--report", type=PATH, help="Where to write the JSON report.  [default: OUTPUT.json]"),
    _declare_output("--no-report", is_flag=True, help="Write no report."),
]

# The flags of every command that fits a model, and of those among them that reduce a table
EVALUATION = [*MODEL, *MARGIN, *HOLDOUT, *DROP, *KEEP, *METHOD, *SEED, *RESOURCES, *READING]
REDUCTION = [*EVALUATION, *VALIDATION, *FREQUENCIES, *CLUSTER]
TABLE_OUTPUT = [*OUTPUT, *FORMAT, *REPORT]
RDZ_OUTPUT = [*KEEP_ORDER, *CODEC, *OUTPUT, *REPORT]
