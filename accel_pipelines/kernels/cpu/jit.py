"""How the kernels are compiled, and for which instructions."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering

from accel_pipelines.kernels.cpu.code_cache import enable_caching

_Function = TypeVar("_Function", bound=Callable[..., Any])

# What Numba compiles for, which may be less than the CPU has. LLVM aborts on anything else.
_, CPU_NAME, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
CPU_FEATURES = frozenset(name[1:] for name in _FEATURES.split(",") if name.startswith("+"))


class _CompactLower(Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        # The vectors are spelt out already. Unrolling them again only doubles the time to compile.
        self.function.attributes.add("optsize")


@register_pass(mutates_CFG=True, analysis_only=False)
class _CompactLowering(NativeLowering):
    _name = "accel_pipelines_lowering"
    lowering_class = _CompactLower


class _Compiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (_CompactLowering if step is NativeLowering else step, description)
            for step, description in manager.passes
        ]
        manager.finalize()
        return [manager]


_compile = partial(numba.njit, error_model="numpy", pipeline_class=_Compiler)
_compile_part = partial(_compile, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def kernel(function: _Function) -> _Function:
    """Compile an entry point that runs without the GIL and is cached on disk."""
    compiled = _compile(nogil=True, no_cfunc_wrapper=True)(function)
    enable_caching(compiled)
    return cast(_Function, compiled)


def routine(function: _Function) -> _Function:
    """Compile a large part of a kernel, which stays a function of its own."""
    return cast(_Function, _compile_part()(function))


def helper(function: _Function) -> _Function:
    """Compile a small part of a kernel. It counts no references, so it cannot allocate."""
    return cast(_Function, _compile_part(forceinline=True, _nrt=False)(function))
