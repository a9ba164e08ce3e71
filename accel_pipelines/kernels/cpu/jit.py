"""How the kernels are compiled, and for which instructions."""

import ctypes
import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba.core import event
from numba.extending import intrinsic

from accel_pipelines.common.imports import making_lasting_objects
from accel_pipelines.common.simd import simd_extensions
from accel_pipelines.kernels.cpu.code_cache import LACKING_INTERNALS, with_caching

NOTICE = (
    "accel_pipelines is compiling its kernels for this CPU. That can take up to a minute, and "
    "later runs reuse them."
)
_Function = TypeVar("_Function", bound=Callable[..., Any])
_ARM_FEATURES = {"neon": "ASIMD", "dotprod": "ASIMDDP"}
_REQUEST_FOR_TILES = 158, 0x1023, 18  # arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA


class _Compilations(event.Listener):
    """Numba compiles one function at a time, and raises no event for cached code."""

    def __init__(self) -> None:
        self.kernels: dict[Any, bool] = {}  # and whether each takes long
        self._has_told, self._pauses = False, ExitStack()
        event.register("numba:compile", self)

    def on_start(self, started: Any) -> None:
        if (takes_long := self.kernels.get(started.data["dispatcher"])) is None:
            return
        self._pauses.enter_context(making_lasting_objects())
        if takes_long and not self._has_told:
            self._has_told = True
            logging.getLogger("accel_pipelines").warning(NOTICE)

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"] in self.kernels:
            self._pauses.close()


def _target() -> tuple[str, str]:
    """What Numba compiles for, which may be less than the CPU has. LLVM aborts on anything else."""
    with suppress(*LACKING_INTERNALS):
        from numba.core.registry import cpu_target

        _, name, features = cpu_target.target_context.codegen().magic_tuple()
        return name, features
    name, features = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten() if numba.config.ENABLE_AVX else ""
    return name or binding.get_host_cpu_name(), features


def _arm_features() -> set[str]:
    """LLVM does not look for the dot product on Linux, or for anything on macOS. NumPy does."""
    if numba.config.CPU_FEATURES is not None:
        return set()
    found = simd_extensions()
    return {ours for ours, numpys in _ARM_FEATURES.items() if numpys in found}


def _may_use_amx() -> bool:
    """Linux lends the tile registers to a process that asks, and to its forks."""
    return sys.platform == "linux" and ctypes.CDLL(None).syscall(*_REQUEST_FOR_TILES) == 0


def _compiler() -> dict[str, type]:
    """Numba's own makes the same kernels, in twice the time."""
    with suppress(*LACKING_INTERNALS):
        from accel_pipelines.kernels.cpu.compiler import CompactCompiler

        return {"pipeline_class": CompactCompiler}
    return {}


CPU_NAME, _FEATURES = _target()
CPU_FEATURES = frozenset(
    {name[1:] for name in _FEATURES.split(",") if name.startswith("+")} | _arm_features()
)
if "amx-int8" in CPU_FEATURES and not _may_use_amx():
    CPU_FEATURES -= {"amx-int8"}

_compilations = _Compilations()
_compile = partial(numba.njit, error_model="numpy", **_compiler())
_compile_part = partial(_compile, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def kernel(function: _Function, takes_long: bool = False, is_for_python: bool = True) -> _Function:
    """Compile an entry point that runs without the GIL and is cached on disk."""
    compile_ = partial(_compile_part, function, nogil=True, no_cpython_wrapper=not is_for_python)
    dispatcher = with_caching(compile_, sorted(CPU_FEATURES))
    _compilations.kernels[dispatcher] = takes_long
    return cast(_Function, dispatcher)


def large_kernel(function: _Function) -> _Function:
    """One that takes seconds to compile, which the user is told."""
    return kernel(function, takes_long=True)


def routine(function: _Function) -> _Function:
    """Compile a large part of a kernel, which stays a function of its own."""
    return cast(_Function, _compile_part()(function))


def helper(function: _Function) -> _Function:
    """Compile a small part of a kernel. It counts no references, so it cannot allocate.

    Counting is atomic and slow, so a loop that slices arrays belongs in one.
    """
    return cast(_Function, _compile_part(forceinline=True, _nrt=False)(function))


@intrinsic
def borrowed(typing: Any, arguments: Any) -> Any:
    """A kernel's arrays, in any tuples, as ones whose views count no references.

    Its caller holds them, and a team's threads would fight over their counts.
    """

    def without_owner(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, numba.types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo, array.parent = array.meminfo.type(None), array.parent.type(None)
            return array._getvalue()
        for index, own in enumerate(kind if isinstance(kind, numba.types.BaseTuple) else ()):
            member = without_owner(context, builder, own, builder.extract_value(value, index))
            value = builder.insert_value(value, member, index)
        return value

    return arguments(arguments), lambda context, builder, _, given: without_owner(
        context, builder, arguments, given[0]
    )
