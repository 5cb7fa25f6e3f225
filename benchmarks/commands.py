"""Times every command on one table, through the command line, the pipe and Python."""

import sys
from dataclasses import dataclass
from functools import partial

import pandas as pd

from benchmarks.processes import CommandError, build_python_command, measure_command
from benchmarks.results import ResultStore

FIT_CODE = """
import sys, pandas
from benchmarks.cases import Problem
from benchmarks.models import fit_model
path, model_name, target = sys.argv[1:]
rows = (pandas.read_csv if path.endswith(".csv") else pandas.read_parquet)(path).dropna(subset=[target])
fit_model(model_name, rows, Problem(target))
"""
COPY_CODE = """
import sys, pyarrow.csv, pyarrow.parquet
path = sys.argv[1]
table = pyarrow.csv.read_csv(path) if path.endswith(".csv") else pyarrow.parquet.ParquetFile(path).read()
pyarrow.parquet.write_table(table, "copy.parquet", compression="zstd")
"""
PLOT_CODE = """
from matplotlib.figure import Figure
figure = Figure()
figure.add_subplot().plot([1, 2, 3])
figure.savefig("plot.svg")
"""
EXPECTED_ROWS_PER_PILOT_ROW = 10


@dataclass(frozen=True)
class Command:
    """A command's `arguments`, the same `call` in Python or None, and the name of its `baseline`.

    Both are templates of {table}, {row_count}, {expected_row_count}, and {flags} or {keywords}.
    """

    arguments: str
    call: str | None
    baseline: str


# In this order, since later commands read what earlier ones wrote.
COMMANDS = frozendict(
    {
        "all": Command(
            "all {table} {flags} -o all.rdz", "reduce('{table}', {keywords}).save('api.rdz')", "fit"
        ),
        "pipe": Command(
            "downsample {table} {flags} | reduce quantize | reduce encode -o pipe.rdz", None, "fit"
        ),
        "downsample": Command(
            "downsample {table} {flags} -o sample.parquet",
            "downsample('{table}', {keywords}).save('api.parquet')",
            "fit",
        ),
        "quantize": Command(
            "quantize {table} {flags} -o quantized.parquet",
            "quantize('{table}', {keywords}).save('api.parquet')",
            "fit",
        ),
        "stratpca": Command(
            "stratpca {table} {flags} --rows 2000 -o scores.parquet",
            "stratpca('{table}', rows=2000, {keywords}).save('api.parquet')",
            "fit",
        ),
        "verify": Command(
            "verify all.rdz --against {table} --alpha 0.5", "verify('all.rdz', '{table}', alpha=0.5)", "fit"
        ),
        "plan": Command(
            "plan {table} {flags} --expect-rows {expected_row_count} -o plan.json",
            "plan('{table}', expect_rows={expected_row_count}, {keywords}).save('api.json')",
            "fit",
        ),
        "all --plan": Command(
            "all {table} --plan plan.json -o site.rdz",
            "reduce('{table}', plan='plan.json').save('api.rdz')",
            "copy",
        ),
        "encode": Command("encode {table} -o exact.rdz", "encode('{table}').save('api.rdz')", "copy"),
        "decode": Command("decode exact.rdz -o decoded.parquet", "decode('exact.rdz')", "copy"),
        "decode, piped to encode": Command(
            "decode exact.rdz --format parquet | reduce encode -o again.rdz", None, "copy"
        ),
        "inspect": Command("inspect exact.rdz", "inspect('exact.rdz')", "copy"),
        "merge": Command(
            "merge site.rdz --allow-unverified -o merged.parquet",
            "merge(['site.rdz'], allow_unverified=True).save('api.parquet')",
            "copy",
        ),
        "project": Command(
            "project {table} --using scores.parquet.json -o projected.parquet",
            "project('{table}', 'scores.parquet.json')",
            "copy",
        ),
        "generate": Command(
            "generate normal --rows {row_count} -o generated.parquet",
            "generate('normal', rows={row_count})",
            "copy",
        ),
        "report": Command("report all.rdz.json -o all.html", "report('all.rdz.json')", "plot"),
    }
)


@dataclass(frozen=True)
class CommandTimer:
    """Times commands for `learner` on the table `file_name` of `row_count` rows, which is in `store`.

    Each method returns wall seconds, or None after it has printed why a command failed.
    """

    store: ResultStore
    file_name: str
    row_count: int
    learner: str

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, store: ResultStore, file_name: str, learner: str
    ) -> CommandTimer:
        """Write `frame`, whose target is y, to `file_name` in `store`, to be timed with `learner`."""
        if file_name.endswith(".csv"):
            frame.to_csv(store.get_path(file_name), index=False)
        else:
            frame.to_parquet(store.get_path(file_name), index=False, compression="zstd")
        return cls(store, file_name, len(frame), learner)

    def time_baseline(self, name: str) -> float | None:
        """Time the script that the baseline `name` of a command stands for."""
        arguments = {
            "fit": (FIT_CODE, self.file_name, self.learner, "y"),
            "copy": (COPY_CODE, self.file_name),
            "plot": (PLOT_CODE,),
        }
        return self._time_command(f"baseline {name}", build_python_command(*arguments[name]))

    def time_command_line(self, name: str) -> float | None:
        """Time the command `name` of `COMMANDS` from a shell."""
        arguments = self._fill_template(COMMANDS[name].arguments)
        return self._time_command(
            f"command {name}", f"reduce {arguments}" + " --overwrite" * (" -o " in arguments)
        )

    def time_python_call(self, name: str) -> float | None:
        """Time the command `name` of `COMMANDS` in a new Python process, with its imports."""
        for path in self.store.directory.glob("api.*"):
            path.unlink()
        code = f"import reduce_cli; reduce_cli.{self._fill_template(COMMANDS[name].call or '')}"
        return self._time_command(f"python {name}", build_python_command(code))

    def _fill_template(self, template: str) -> str:
        return template.format(
            table=self.file_name,
            row_count=self.row_count,
            expected_row_count=EXPECTED_ROWS_PER_PILOT_ROW * self.row_count,
            flags=f"--target y --learner {self.learner}",
            keywords=f"target='y', learner={self.learner!r}",
        )

    def _time_command(self, name: str, command: str) -> float | None:
        measure = partial(measure_command, command, self.store.directory)
        try:
            return self.store.load_or_measure(name, lambda: measure().seconds)
        except CommandError as error:
            print(error, file=sys.stderr, flush=True)
            return None
