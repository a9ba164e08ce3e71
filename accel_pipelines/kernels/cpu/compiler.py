"""Numba's compiler with less to do, as the vectors are spelt out, and a notice while it works."""

import logging
from contextlib import ExitStack, suppress
from typing import Any

from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

from accel_pipelines.common.imports import making_lasting_objects
from accel_pipelines.kernels.cpu.code_cache import LACKING_INTERNALS

NOTICE = (
    "accel_pipelines is compiling its kernels for this CPU. That can take half a minute, and "
    "later runs reuse them."
)


class Compilations(event.Listener):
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
        if state.library is None and state.flags.no_cpython_wrapper:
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
