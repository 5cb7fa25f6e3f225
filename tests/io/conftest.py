import pytest

from reduce_cli.io import ReadOptions, open_source, parquet, spool
from reduce_cli.io.csv import decoding, splitting


@pytest.fixture
def open_content(tmp_path):
    """Open text or bytes as a file without a suffix."""

    def open_content(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_source(path, ReadOptions(**options))

    return open_content


@pytest.fixture
def tiny_chunks(monkeypatch):
    """Make a small table take the paths of a large one: many blocks, many chunks, and the disk."""
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 37)
    monkeypatch.setattr(splitting, "DIALECT_CHARACTERS", 300)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 0)
    monkeypatch.setattr(parquet, "MAX_ROW_GROUP_BYTES", 5000)
    for module in (spool, parquet):
        monkeypatch.setattr(module, "CHUNK_BYTES", 2000)
