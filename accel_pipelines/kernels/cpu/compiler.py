"""Numba's compiler, with less to do. It does not unroll, as the vectors are spelt out already."""

from contextlib import suppress
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

from accel_pipelines.kernels.cpu.code_cache import LACKING_INTERNALS


class _CompactLower(Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        with suppress(*LACKING_INTERNALS):
            self.function.attributes.add("optsize")


class _PartLibrary(JITCodeLibrary):
    """For a function that only kernels call. Numba would optimise it and make its machine code,
    and again for each caller. Here only a kernel does so, for all its parts together."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "available_externally"),
        ):
            for function in module.functions:
                if not function.is_declaration and function.linkage.name in (
                    "external",
                    "linkonce_odr",
                ):
                    function.linkage = linkage


@register_pass(mutates_CFG=True, analysis_only=False)
class _CompactLowering(NativeLowering):
    _name = "accel_pipelines_lowering"
    lowering_class = _CompactLower

    def run_pass(self, state: Any) -> Any:
        if state.library is None and state.flags.no_cpython_wrapper and not state.flags.release_gil:
            state.library = _PartLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().run_pass(state)


class CompactCompiler(Compiler):
    def define_pipelines(self) -> Any:
        managers = super().define_pipelines()
        with suppress(*LACKING_INTERNALS):
            for manager in managers:
                manager.passes = [
                    (_CompactLowering if step is NativeLowering else step, description)
                    for step, description in manager.passes
                ]
                manager.finalize()
        return managers
