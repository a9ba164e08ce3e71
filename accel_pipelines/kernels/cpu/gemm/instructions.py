"""Each instruction set's multiply-add, and the register tile that suits it on this CPU."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import llvmlite.binding
from llvmlite import ir

from accel_pipelines.kernels.cpu.jit import CPU_FEATURES
from accel_pipelines.kernels.cpu.simd.vec import REGISTER_LANES, call

# Products added in pairs, by the number of 32-bit lanes.
_BYTES_TO_SHORTS = {8: "llvm.x86.avx2.pmadd.ub.sw", 16: "llvm.x86.avx512.pmaddubs.w.512"}
_SHORTS_TO_WORDS = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}


def _view(builder: Any, words: Any, element: Any, per_word: int = 1) -> Any:
    return builder.bitcast(words, ir.VectorType(element, words.type.count * per_word))


def _float32(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    factors = [_view(builder, words, ir.FloatType()) for words in (inputs, weights)]
    return call(builder, f"llvm.fmuladd.v{sums.type.count}f32", sums.type, [*factors, sums])


def _bfloat16_widened(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    shift, upper = inputs.type(16), inputs.type(-0x10000)
    sums = _float32(builder, sums, builder.shl(inputs, shift), builder.shl(weights, shift))
    return _float32(builder, sums, builder.and_(inputs, upper), builder.and_(weights, upper))


class _BFloat16(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat16)

    def __hash__(self) -> int:
        return hash(_BFloat16)


def _bfloat16_native(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    factors = [_view(builder, words, _BFloat16(), 2) for words in (inputs, weights)]
    return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", sums.type, [sums, *factors])


def _int8_vnni(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    factors = [inputs, weights]
    if llvmlite.binding.llvm_version_info >= (22,):
        factors = [_view(builder, words, ir.IntType(8), 4) for words in factors]
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}"
    return call(builder, name, sums.type, [sums, *factors])


def int8_pairs(builder: Any, inputs: Any, weights: Any) -> Any:
    """Each two products, added in 16 bits. So the weights are kept small enough."""
    shorts = ir.VectorType(ir.IntType(16), 2 * inputs.type.count)
    factors = [_view(builder, words, ir.IntType(8), 4) for words in (inputs, weights)]
    return call(builder, _BYTES_TO_SHORTS[inputs.type.count], shorts, factors)


def _int8_in_pairs(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    return int16_in_pairs(builder, sums, int8_pairs(builder, inputs, weights), sums.type(0x10001))


def _int8_dot(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    """Arm's, with signed inputs. As assembly, since LLVM may not know that the CPU has it."""
    llvmlite.binding.initialize_native_asmparser()
    word = builder.bitcast(builder.extract_element(inputs, ir.IntType(32)(0)), ir.FloatType())
    signature = ir.FunctionType(sums.type, [sums.type, weights.type, word.type])
    code = ".arch_extension dotprod\nsdot $0.4s, $2.16b, $3.4b[0]"
    return builder.asm(signature, code, "=w,0,w,w", [sums, weights, word], side_effect=False)


def _int8_widened(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    for shift in 24, 16, 8, 0:
        factors = (
            builder.ashr(builder.shl(words, words.type(shift)), words.type(24))
            for words in (inputs, weights)
        )
        sums = builder.add(sums, builder.mul(*factors))
    return sums


def _int16_vnni(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    factors = [inputs, weights]
    if llvmlite.binding.llvm_version_info >= (22,):
        factors = [_view(builder, words, ir.IntType(16), 2) for words in factors]
    name = f"llvm.x86.avx512.vpdpwssd.{32 * sums.type.count}"
    return call(builder, name, sums.type, [sums, *factors])


def int16_in_pairs(builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    shorts = ir.VectorType(ir.IntType(16), 2 * sums.type.count)
    factors = [builder.bitcast(each, shorts) for each in (inputs, weights)]
    return builder.add(sums, call(builder, _SHORTS_TO_WORDS[sums.type.count], sums.type, factors))


_NAMES: dict[Callable[..., Any], str] = {
    _float32: "multiply-add", _bfloat16_native: "AVX-512 BF16", _int8_vnni: "VNNI",
    _int8_in_pairs: "multiply-add in pairs", _int8_dot: "Arm's dot product",
}  # fmt: skip


def _whole(builder: Any, words: Any) -> Any:
    return words


def _low_half(builder: Any, words: Any) -> Any:
    return builder.shl(words, words.type(16))


def _high_half(builder: Any, words: Any) -> Any:
    return builder.and_(words, words.type(-0x10000))


@dataclass(frozen=True)
class Tile:
    """`rows` by `vectors` registers of `lanes` sums each."""

    multiply_add: Callable[..., Any]
    lanes: int
    vectors: int
    rows: int
    # How a word of weights comes apart, where each part meets a word of inputs of its own.
    parts: tuple[Callable[[Any, Any], Any], ...] = (_whole,)

    @property
    def width(self) -> int:
        return self.lanes * self.vectors

    @property
    def instructions(self) -> str:
        kind = "emulated" if self.emulated else _NAMES[self.multiply_add]
        return f"{kind}, on {32 * self.lanes} bits" + ", and AMX" * (HAS_AMX and self is INT8_TILE)

    @property
    def emulated(self) -> bool:
        """Whether the CPU lacks this precision, which then runs slower than float32."""
        return self.multiply_add in (_bfloat16_widened, _int8_widened)


def _float_vectors() -> tuple[int, int]:
    """(lanes, vectors)"""
    return REGISTER_LANES, 2 if REGISTER_LANES == 8 else 4  # AVX has half as many registers.


def _bfloat16_tile() -> Tile:
    if "avx512bf16" in CPU_FEATURES:
        return Tile(_bfloat16_native, 16, 4, 6)
    return Tile(_bfloat16_widened, *_float_vectors(), 4)


def _int8_tile() -> Tile:
    if "avx512vnni" in CPU_FEATURES:
        return Tile(_int8_vnni, 16, 4, 6)
    if "avxvnni" in CPU_FEATURES:
        return Tile(_int8_vnni, 8, 2, 6)
    if "avx512bw" in CPU_FEATURES:
        return Tile(_int8_in_pairs, 16, 4, 6)
    if "avx2" in CPU_FEATURES:
        return Tile(_int8_in_pairs, 8, 2, 4)
    if "dotprod" in CPU_FEATURES:
        return Tile(_int8_dot, 4, 4, 6)
    return Tile(_int8_widened, *_float_vectors(), 4)


def _int16_tile() -> Tile | None:
    tile = _int8_tile()
    if tile.multiply_add is _int8_vnni:
        return replace(tile, multiply_add=_int16_vnni)
    if tile.multiply_add is _int8_in_pairs:
        return replace(tile, multiply_add=int16_in_pairs, rows=6)
    return None


FLOAT32_TILE = Tile(_float32, *_float_vectors(), 6)
# A row fewer leaves registers for the weights' halves. With six the sums spill, at half the speed.
BFLOAT16_WEIGHTS_TILE = replace(FLOAT32_TILE, rows=5, parts=(_low_half, _high_half))
BFLOAT16_TILE, INT8_TILE, INT16_TILE = _bfloat16_tile(), _int8_tile(), _int16_tile()
INT8_INPUTS_ARE_UNSIGNED = INT8_TILE.multiply_add in (_int8_vnni, _int8_in_pairs)
INT8_PAIRS_CAN_SATURATE = INT8_TILE.multiply_add is _int8_in_pairs
HAS_AMX = {"amx-int8", "avx512vnni"} <= CPU_FEATURES  # It takes the panels of that tile.
# For `acc16.py`: the depths in a block, and the bounds on each half of its values.
BLOCK_DEPTH, INPUT_NORM, WEIGHT_NORM = 8, 204, 160
