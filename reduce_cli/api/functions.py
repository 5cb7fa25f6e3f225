"""One function for each command. Each gives the same bytes as its command.

A `table` is a pandas or Polars DataFrame, an Arrow table or stream, one or several paths or s3:// URIs,
or the result of an earlier call. `settings` are the command's flags with underscores, such as
`drop=["id"]`, `max_bytes=50_000` or `params={"hidden": 8}`.
"""

import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pyarrow as pa

from reduce_cli.api.arguments import (
    convert_path,
    is_path,
    list_input_paths,
    open_as_path,
    open_rdz_argument,
    open_table_argument,
)
from reduce_cli.api.keywords import convert_keywords
from reduce_cli.api.results import PlanResult, Reduction, TableResult
from reduce_cli.config import Settings
from reduce_cli.errors import UsageError
from reduce_cli.io import ReadOptions, Source
from reduce_cli.io.inputs import PathLike
from reduce_cli.io.opening import list_input_files
from reduce_cli.io.pandas_dtypes import export_table
from reduce_cli.pipeline.context import Request, Stage, run_stage
from reduce_cli.pipeline.decode import decode_files
from reduce_cli.pipeline.encode import encode_source, prepare_encoding
from reduce_cli.pipeline.inspect import describe_artifact
from reduce_cli.pipeline.outputs import read_report
from reduce_cli.pipeline.project import project_table, read_transforms
from reduce_cli.pipeline.reduce import prepare_reduction
from reduce_cli.reporting.report import parse_report
from reduce_cli.reporting.serialization import convert_to_json_value, serialize_json
lazy from reduce_cli.data.synthetic import EXPERIMENTS, generate_table
lazy from reduce_cli.pipeline.plans import create_plan
lazy from reduce_cli.pipeline.stages import apply_stratpca, downsample_rows, quantize_columns
lazy from reduce_cli.pipeline.verify import attach_report, verify_table
lazy from reduce_cli.plans.merge import merge_files
lazy from reduce_cli.reporting.page import render_page

type RdzLike = PathLike | bytes | Reduction


def reduce(
    table: Any,
    *,
    target: str | Iterable[str] | None = None,
    alpha: float | None = None,
    learner: Any = None,
    validation: bool = False,
    plan: PathLike | PlanResult | Reduction | None = None,
    **settings: Any,
) -> Reduction:
    """Create the smallest .rdz file that meets a loss margin, as `reduce all` does.

    Args:
        table: The training table.
        target: The column to predict, or a list of them.
        alpha: The allowed relative increase in error. The default is 0.01.
        learner: A name (by default "lightgbm"), an estimator, a function that returns one, or a list.
        validation: Whether to first set 15% of the rows aside, as `Reduction.validation`.
        plan: A plan or an earlier run's report, to apply without a search.
        settings: The other flags of `reduce all`.
    """
    keywords = {"target": target, "alpha": alpha, "learner": learner, **settings}
    with ExitStack() as stack:
        plan_argument = {} if plan is None else {"plan": stack.enter_context(open_as_path(plan))}
        stage, source, context = prepare_reduction(
            _create_request("all", keywords, input=table, **plan_argument)
        )
        result, validation_rows = run_stage(stage, source, context, validation)
    return _encode_result(result, context.settings, validation_rows, [table, plan, settings.get("test")])


def downsample(table: Any, *, validation: bool = False, **settings: Any) -> TableResult:
    """Keep the fewest rows of `table` that the margin allows. The arguments are as for `reduce`."""
    return _run_table_stage("downsample", downsample_rows, table, validation, settings)


def quantize(table: Any, *, validation: bool = False, **settings: Any) -> TableResult:
    """Quantize each column of `table` as coarsely as the margin allows. The arguments are as for `reduce`."""
    return _run_table_stage("quantize", quantize_columns, table, validation, settings)


def stratpca(table: Any, *, validation: bool = False, **settings: Any) -> TableResult:
    """Reduce the rows and columns of `table` by Stratified/PCA. The arguments are as for `reduce`."""
    return _run_table_stage("stratpca", apply_stratpca, table, validation, settings)


def encode(table: Any, **settings: Any) -> Reduction:
    """Encode `table` as .rdz, without loss. `settings` are the flags of `reduce encode`."""
    source, resolved_settings = prepare_encoding(_create_request("encode", settings, input=table))
    return _encode_result(source, resolved_settings, None, [table])


def decode(rdz: RdzLike | Sequence[PathLike]) -> pa.Table:
    """Return the rows of `rdz`: the paths that `reduce decode` takes, .rdz bytes, or a `Reduction`."""
    if isinstance(rdz, Reduction | bytes):
        return read(rdz)
    paths: Sequence[Any] = rdz if isinstance(rdz, list | tuple) else [rdz]
    if not paths or not all(map(is_path, paths)):
        raise UsageError(
            f"Expected an .rdz file's path or bytes, or a Reduction, got a {type(rdz).__name__}."
        )
    return export_table(decode_files([convert_path(path) for path in paths], ReadOptions()))


def read(path: Any, **settings: Any) -> pa.Table:
    """Like `decode`, but `path` may name any input of the commands. `settings` are the flags for CSV."""
    return export_table(open_table_argument(path, ReadOptions(**convert_keywords("project", settings))))


def inspect(rdz: RdzLike) -> dict[str, Any]:
    """Check the integrity of one .rdz file `rdz`, and return what `inspect --json` prints."""
    with open_rdz_argument(rdz) as data:
        return describe_artifact(data)


def verify(reduced: Any, against: Any, **settings: Any) -> dict[str, Any]:
    """Retrain on the table `reduced` and on its original `against`, and return what `verify --json` prints.

    A missed margin raises nothing: check the key "verdict". `settings` are the flags of `reduce verify`.
    """
    request = _create_request("verify", settings, input=reduced)
    source = request.read_input()
    if isinstance(reduced, Reduction):
        source = replace(source, metadata=parse_report(serialize_json(reduced.report), "Reduction.report"))
    elif is_path(reduced):
        source = attach_report(source, reduced)
    result = verify_table(source, request.read_source(against), request.create_context(source))
    return convert_to_json_value(result)


def plan(
    pilots: Any,
    *,
    expect_rows: int | None = None,
    revise: PathLike | PlanResult | None = None,
    **settings: Any,
) -> PlanResult:
    """Fix the schema, quantizers and keep rate that all sites will share.

    Args:
        pilots: One table, or a list or dictionary of them with one sample from each site.
        expect_rows: The input rows of all the sites and nights that will be merged.
        revise: The plan of which this is the next revision. It supplies the settings and `expect_rows`.
        settings: The other flags of `reduce plan`.
    """
    if expect_rows is None and revise is None:
        raise UsageError("A plan needs expect_rows; give the input rows of all sites and nights.")
    if expect_rows is not None and not expect_rows >= 1:
        raise UsageError(f"expect_rows is {expect_rows}; give a positive number of rows.")
    request, tables = _create_request("plan", settings), _name_tables(pilots)
    sources = {name: request.read_source(table) for name, table in tables.items()}
    with ExitStack() as stack:
        parent_path = None if revise is None else stack.enter_context(open_as_path(revise))
        row_count = None if expect_rows is None else int(expect_rows)
        result = create_plan(sources, request.explicit, request.read_test(), row_count, parent_path)
    input_paths = list_input_paths(*tables.values(), revise, settings.get("test"))
    return PlanResult(result.id, result.to_bytes(), input_paths)


def merge(
    files: Any, *, weighted: bool = False, source_column: str | None = None, allow_unverified: bool = False
) -> TableResult:
    """Concatenate the reduced tables of several sites or nights.

    Args:
        files: A directory, or a list or dictionary of paths, results and tables.
        weighted: Whether to add `sample_weight`, which corrects for different keep rates.
        source_column: The name of a column to add, with each row's path or dictionary key.
        allow_unverified: Whether to merge although no margin holds, instead of raising MarginError.
    """
    tables, options = _name_tables(files), ReadOptions()
    names = [
        file_name
        for name, table in tables.items()
        for file_name in (list_input_files(table) if is_path(table) and name == str(table) else [name])
    ]

    def read_source(name: str) -> Source:
        return open_table_argument(tables.get(name, name), options)

    merged = merge_files(names, read_source, weighted, source_column, allow_unverified)
    return TableResult(merged, None, list_input_paths(*tables.values()))


def project(table: Any, using: PathLike | Reduction | TableResult, **settings: Any) -> pa.Table:
    """Apply an earlier run's PCA basis and class frequencies to the rows of `table`.

    `using` is that run's result, or the path of its report or output. `settings` are the flags for CSV.
    """
    request = _create_request("project", settings, input=table)
    with open_as_path(using) as path:
        transforms = read_transforms(path)
    return export_table(project_table(request.read_input(), transforms))


def report(result: PathLike | Mapping[str, Any] | Reduction | TableResult) -> str:
    """Render the report of `result`, which may also be a report or its path, as one HTML page."""
    with open_as_path(result) as path:
        return render_page(read_report(path))


def generate(name: str, *, rows: int | None = None, seed: int = 0) -> pa.Table:
    """Generate `rows` rows of the papers' table `name`: "normal", "waveform" or "nine-terms"."""
    if name not in EXPERIMENTS:
        raise UsageError(f"There is no table {name!r}; use one of {', '.join(EXPERIMENTS)}.")
    Settings(rows=rows, seed=seed)  # validates both
    return generate_table(name, rows, seed).read_table()


def _create_request(command: str, keywords: Mapping[str, Any], **arguments: Any) -> Request:
    return Request(convert_keywords(command, keywords) | arguments, open_table_argument)


def _run_table_stage(
    command: str, stage: Stage, table: Any, split_validation: bool, settings: Mapping[str, Any]
) -> TableResult:
    request = _create_request(command, settings, input=table)
    source = request.read_input()
    result, validation = run_stage(stage, source, request.create_context(source), split_validation)
    input_paths = list_input_paths(table, settings.get("test"))
    return TableResult(result, validation and export_table(validation), input_paths)


def _encode_result(
    source: Source, settings: Settings, validation: Source | None, inputs: list[Any]
) -> Reduction:
    buffer = io.BytesIO()
    document = encode_source(source, settings, buffer).to_document()
    return Reduction(
        buffer.getvalue(), document, validation and export_table(validation), list_input_paths(inputs)
    )


def _name_tables(tables: Any) -> dict[str, Any]:
    """Name each of `tables` by its dictionary key, its path or its position."""
    if isinstance(tables, Mapping):
        pairs = [(str(name), table) for name, table in tables.items()]
    else:
        is_single = is_path(tables) or hasattr(tables, "shape") or hasattr(tables, "__arrow_c_stream__")
        items = [tables] if is_single or not isinstance(tables, Iterable) else tables
        pairs = [
            (str(item) if is_path(item) else f"table {index}", item) for index, item in enumerate(items, 1)
        ]
    if not pairs:
        raise UsageError("The list of tables is empty; give at least one.")
    if len(named := dict(pairs)) < len(pairs):
        raise UsageError("The list of tables repeats a path; give each once.")
    return named
