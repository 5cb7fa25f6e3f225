"""Time the .rdz codec against a Parquet copy: `python -m benchmarks.codec TABLE.parquet`.

Each numeric column is reduced to quantile bins, and the rows are stored as a set. Every step runs in a
new process, from Parquet or to Parquet, and the fastest of three runs counts.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.processes import build_python_command, measure_command

REPEAT_COUNT = 3
PRELUDE = "import os, pyarrow as pa, pyarrow.parquet as pq\n"
SCRIPT_BY_STEP = frozendict(
    copy="pq.write_table(pq.ParquetFile('in.parquet').read(), 'out.parquet', compression='zstd')",
    encode="from reduce_cli import rdz\ntable = pq.ParquetFile('in.parquet').read()\n"
    "with open('out.rdz', 'wb') as file:\n"
    "    rdz.write_tables([table], table.schema, file, keep_order=False, job_count=os.process_cpu_count())",
    decode="from reduce_cli import rdz\ntables = rdz.Reader(open('out.rdz', 'rb')).iter_tables()\n"
    "pq.write_table(pa.concat_tables(tables), 'out.parquet', compression='zstd')",
)


def quantize_table(table: pa.Table, bin_count: int) -> pa.Table:
    """Replace each number in `table` by the lowest value of its quantile bin, and drop the timestamps."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        is_numeric = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        if is_numeric and column.null_count < len(column):
            values = column.to_numpy().astype(float)
            edges = np.nanquantile(values, np.arange(bin_count) / bin_count, method="lower")
            columns[name] = pa.array(
                edges[np.searchsorted(edges, values, "right") - 1], mask=np.isnan(values)
            )
        elif not pa.types.is_timestamp(column.type):
            columns[name] = column
    return pa.table(columns)


def time_script(script: str, directory: str) -> tuple[float, float]:
    """Run `script` in `directory`. Return its wall time and CPU time in seconds."""
    usage = measure_command(build_python_command(PRELUDE + script), Path(directory))
    return usage.seconds, usage.cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--bins", type=int, default=32, help="for each numeric column")
    options = parser.parse_args()
    table = quantize_table(pq.read_table(options.table), options.bins)
    print(f"{table.num_rows * table.num_columns:,} cells, {os.process_cpu_count()} CPUs")
    with tempfile.TemporaryDirectory() as directory:
        pq.write_table(table, Path(directory, "in.parquet"))
        seconds = {
            step: np.min([time_script(script, directory) for _ in range(REPEAT_COUNT)], axis=0)
            for step, script in SCRIPT_BY_STEP.items()
        }
        print(f"{Path(directory, 'out.rdz').stat().st_size:,} bytes")
    for step, (wall, cpu) in seconds.items():
        wall_ratio, cpu_ratio = seconds[step] / seconds["copy"]
        print(f"{step}: {wall:.2f} s wall ({wall_ratio:.1f}x), {cpu:.2f} s CPU ({cpu_ratio:.1f}x)")


if __name__ == "__main__":
    main()
