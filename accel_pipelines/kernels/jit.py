"""How the kernels are compiled, and for which instructions."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.registry import cpu_target
from numpy.typing import NDArray

Array = NDArray[Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])

# What Numba compiles for, which may be less than the CPU has. LLVM aborts on anything else.
_, CPU_NAME, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
CPU_FEATURES = frozenset(name[1:] for name in _FEATURES.split(",") if name.startswith("+"))


def kernel(function: _Function) -> _Function:
    """Compile an entry point that runs without the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # No folder is writable: each process compiles for itself.
        compiled.enable_caching()
    return cast(_Function, compiled)


def helper(function: _Function) -> _Function:
    """Compile a part of a kernel. It counts no references, so it cannot allocate."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(error_model="numpy", forceinline=True, **options)(function))
