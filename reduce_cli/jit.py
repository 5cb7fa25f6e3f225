"""Compiles numeric kernels with numba. Import a module that uses this lazily: numba is slow to load."""

from collections.abc import Callable
from typing import Any, cast

import numba


def compile_kernel[Kernel: Callable[..., Any]](function: Kernel) -> Kernel:
    """Compile `function` on its first call. It releases the GIL, and its machine code is cached on disk."""
    try:
        return cast(Kernel, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
    except RuntimeError:  # no writable cache directory, as under cron with a read-only install
        return cast(Kernel, numba.njit(nogil=True, error_model="numpy")(function))
