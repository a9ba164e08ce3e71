"""Calls from one kernel to another's machine code, which is then compiled and cached only once.

Numba would compile the callee again as a part of each caller. Here the first call finds its
address, under the GIL, so what a model never reaches is never compiled.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from accel_pipelines.kernels.cpu.jit import kernel

_Function = TypeVar("_Function", bound=Callable[..., None])
_kernels: dict[str, Any] = {}


def _address_of(name: str, argument_types: tuple[Any, ...]) -> int:
    _kernels[name].compile(argument_types)
    compiled = _kernels[name].overloads[argument_types]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def _emit_address(context: Any, builder: Any, name: str, argument_types: tuple[Any, ...]) -> Any:
    word, python = ir.IntType(64), context.get_python_api(builder)
    known = cgutils.add_global_variable(builder.module, word, builder.module.get_unique_name(name))
    known.linkage, known.initializer = "internal", word(0)
    with cgutils.if_unlikely(builder, builder.icmp_signed("==", builder.load(known), word(0))):
        gil = python.gil_ensure()
        find = python.unserialize(python.serialize_object(_address_of))
        arguments = python.unserialize(python.serialize_object((name, argument_types)))
        found = python.call(find, arguments)
        python.decref(find)
        python.decref(arguments)
        with builder.if_then(cgutils.is_null(builder, found)):
            python.gil_release(gil)
            context.call_conv.return_exc(builder)
        builder.store(python.long_as_longlong(found), known)
        python.decref(found)
        python.gil_release(gil)
    return builder.load(known)


def linked(compiled: _Function) -> _Function:
    """A kernel without a result, as other kernels call it."""
    _kernels[name := f"{compiled.__module__}.{compiled.__name__}"] = compiled

    def call(typing: Any, *given: Any) -> Any:
        taken = tuple(map(types.unliteral, given))

        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            convention, values = context.call_conv, cgutils.unpack_tuple(builder, arguments[0])
            kind = convention.get_function_type(types.none, taken).as_pointer()
            callee = builder.inttoptr(_emit_address(context, builder, name, taken), kind)
            status, _ = convention.call_function(builder, callee, types.none, taken, values)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)

        return types.void(types.StarArgTuple.from_types(taken)), lower

    return cast(_Function, intrinsic(call))


def shared_routine(function: _Function) -> _Function:
    """A large part that several kernels have, or that few models need. Python cannot call it."""
    return linked(kernel(function, takes_long=True, is_for_python=False))
