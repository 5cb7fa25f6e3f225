"""From bytes, compressed or not, to blocks of text with one kind of line ending."""

import codecs
import io
from collections.abc import Iterator, Mapping

import pyarrow as pa

from reduce_cli.errors import InputError
from reduce_cli.io.inputs import Input

BLOCK_BYTES = 8 << 20  # amortizes each call of Arrow's parser
_COMPRESSIONS = frozendict({b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"})
_UNSUPPORTED_FORMATS = frozendict({
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"ARROW1": "an Arrow file",
    b"BZh91AY": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b'{"': "JSON",
    b"{\n": "JSON",
    b"[{": "JSON",
    b"[\n": "JSON",
})  # fmt: skip


def iter_text_blocks(data: Input, encoding: str) -> Iterator[str]:
    """Decompress `data` and decode it as `encoding`. Blocks may end anywhere in a line."""
    if description := _match_signature(_UNSUPPORTED_FORMATS, data.prefix):
        raise InputError(f"{data.name} is {description}, which is not read; give CSV or Parquet.")
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    line_number, is_first = 1, True
    for block in _iter_byte_blocks(data):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            line_number += block.count(b"\n", 0, getattr(error, "start", 0))
            raise _build_encoding_error(data, encoding, line_number) from error
        if is_first and "\0" in text.partition("\n")[0]:
            raise _build_encoding_error(data, encoding, line_number)
        yield text.removeprefix("\ufeff") if is_first else text
        line_number, is_first = line_number + text.count("\n"), False


def detect_compression(data: Input) -> str | None:
    return _match_signature(_COMPRESSIONS, data.prefix)


def _match_signature(names: Mapping[bytes, str], prefix: bytes) -> str | None:
    return next((name for signature, name in names.items() if prefix.startswith(signature)), None)


def _iter_byte_blocks(data: Input) -> Iterator[bytes]:
    """The last block is empty."""
    compression = detect_compression(data)
    stream = pa.CompressedInputStream(data, compression) if compression else data
    try:
        while block := stream.read(BLOCK_BYTES):
            yield block
    except OSError as error:
        if error.errno:
            raise
        raise InputError(f"{data.name} is corrupt or truncated ({error}); copy it again.") from error
    yield b""


def _build_encoding_error(data: Input, encoding: str, line_number: int) -> InputError:
    return InputError(
        f"Line {line_number} of {data.name} is not {encoding} text; "
        "name its encoding with --encoding, such as cp1252 or utf-16."
    )
