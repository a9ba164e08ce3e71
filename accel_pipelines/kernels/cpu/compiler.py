"""A Numba compiler that does not unroll. The vectors are spelt out already."""

from contextlib import suppress
from typing import Any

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


@register_pass(mutates_CFG=True, analysis_only=False)
class _CompactLowering(NativeLowering):
    _name = "accel_pipelines_lowering"
    lowering_class = _CompactLower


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
