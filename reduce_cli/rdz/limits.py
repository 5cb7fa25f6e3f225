"""What a file may require of its reader. The writer stays within the same limits."""

from reduce_cli.errors import InputError

MAX_ROWS = 2**36
MAX_COLUMNS = 2**16
MAX_HEADER_BYTES = 2**24  # of the column names, and of the embedded metadata
MAX_BLOCK_ROWS = 2**21
MAX_BLOCK_BYTES = 2**28  # once decoded
MAX_UNUSED_CATEGORIES = 2**16  # of an ordered dictionary, in one block
MAX_STORED_BYTES = 2**30  # of the header or a block, as encoded


def build_corruption_error(cause: str) -> InputError:
    """Build the error for a file that violates the format, as described by `cause`."""
    return InputError(f"The .rdz file is corrupt ({cause}); copy it again or write it again.")


def require_valid(condition: object, cause: str) -> None:
    """Refuse the file, naming `cause`, unless `condition` is true."""
    if not condition:
        raise build_corruption_error(cause)
