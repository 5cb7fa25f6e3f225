"""`reduce decode`: the rows of one .rdz file, or of several lossless ones."""

from collections.abc import Sequence

from reduce_cli import rdz
from reduce_cli.errors import UsageError
from reduce_cli.io import ReadOptions, Source, open_source
from reduce_cli.io.inputs import PathLike, open_input
from reduce_cli.io.metadata import parse_metadata
from reduce_cli.io.opening import list_input_files, read_rdz
from reduce_cli.io.spool import Spool


def decode_files(paths: Sequence[PathLike], options: ReadOptions) -> Source:
    """Decode the files and directories `paths`, or stdin if there is none, within `options.memory`."""
    names = list_input_files(paths)
    if len(names) == 1:
        with open_input(names[0]) as data:
            return read_rdz(data, Spool(options.buffer_bytes))
    for name in names:
        with open_input(name) as data, data.open_seekable() as file:
            metadata = parse_metadata(rdz.Reader(file).embedded_metadata)
        if metadata.selection or metadata.loss:
            raise UsageError(
                f"{name} is reduced, so joining it needs a check of the margin; use `reduce merge`."
            )
    return open_source(paths, options)
