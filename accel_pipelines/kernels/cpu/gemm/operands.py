"""What the microkernels share: arrays seen as 32-bit words, and prefetching the next panel."""

from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from accel_pipelines.kernels.cpu.gemm.instructions import Tile
from accel_pipelines.kernels.cpu.simd.vec import broadcast, data_pointer, emit_prefetch

WORD = ir.IntType(32)
INDEX = ir.IntType(64)
_LINE = 16  # words in a cache line
_WORDS_AHEAD = 4096  # at least. A few rows are through a small panel before the next has arrived.


@dataclass(frozen=True)
class WordView:
    """A row holds all but the array's first dimension."""

    builder: Any
    tile: Tile
    data: Any
    rows: Any
    stride: Any

    def address(self, row: Any, column: Any, pointee: Any = WORD) -> Any:
        row, column = (INDEX(each) if isinstance(each, int) else each for each in (row, column))
        offset = self.builder.add(self.builder.mul(row, self.stride), column)
        return self.builder.bitcast(self.builder.gep(self.data, [offset]), pointee.as_pointer())

    def rows_from(self, top: Any, most: int) -> "WordView":
        rows = self.builder.sub(self.rows, top)
        return replace(
            self, data=self.address(top, 0), rows=pick(self.builder, "<", rows, INDEX(most))
        )

    def broadcast(self, row: Any, column: Any) -> Any:
        word = self.builder.load(self.address(row, column), align=1)
        return broadcast(self.builder, word, self.tile.lanes)

    def load(self, row: Any) -> list[Any]:
        """The tile's width of a row, as registers."""
        lanes, kind = self.tile.lanes, ir.VectorType(WORD, self.tile.lanes)
        addresses = (self.address(row, at, kind) for at in range(0, self.tile.width, lanes))
        return [self.builder.load(each, align=1) for each in addresses]

    def store(self, row: Any, vectors: list[Any]) -> None:
        for at, vector in zip(range(0, self.tile.width, self.tile.lanes), vectors, strict=True):
            self.builder.store(vector, self.address(row, at, vector.type), align=1)


def words_of(context: Any, builder: Any, tile: Tile, kind: Any, value: Any) -> WordView:
    array = context.make_array(kind)(context, builder, value)
    data = builder.bitcast(data_pointer(context, builder, kind, value), WORD.as_pointer())
    stride = builder.ashr(builder.extract_value(array.strides, 0), INDEX(2))
    return WordView(builder, tile, data, builder.extract_value(array.shape, 0), stride)


def panel_of(context: Any, builder: Any, tile: Tile, kind: Any, value: Any) -> WordView:
    """Its stride is a constant, which saves registers."""
    own = words_of(context, builder, tile, kind, value)
    return WordView(builder, tile, own.data, own.rows, INDEX(tile.width))


def pick(builder: Any, comparison: str, left: Any, right: Any) -> Any:
    """The lesser, or the greater."""
    return builder.select(builder.icmp_signed(comparison, left, right), left, right)


def divided_up(builder: Any, number: Any, divisor: Any) -> Any:
    """In 32 bits, which older CPUs divide several times as fast."""
    raised = builder.add(number, builder.sub(divisor, INDEX(1)))
    return builder.zext(builder.udiv(*(builder.trunc(n, WORD) for n in (raised, divisor))), INDEX)


class NextPanel:
    """A panel is used `turns` times in a row, and each turn prefetches its share of the next."""

    def __init__(self, panel: WordView, steps: Any, turn: Any, turns: Any) -> None:
        """`steps` is the number of this turn's calls of `prefetch`, or None for its `lines`."""
        self._builder = builder = panel.builder
        size = builder.mul(panel.rows, INDEX(panel.tile.width))
        share = divided_up(builder, size, turns)
        self.lines = divided_up(builder, share, INDEX(_LINE))
        stride = divided_up(builder, share, pick(builder, ">", steps or self.lines, INDEX(1)))
        self._stride = pick(builder, "<", stride, INDEX(_LINE))
        ahead = pick(builder, ">", size, INDEX(_WORDS_AHEAD))
        start = builder.gep(panel.data, [builder.add(ahead, builder.mul(turn, share))])
        self._next = cgutils.alloca_once_value(builder, start)

    def prefetch(self) -> None:
        emit_prefetch(self._builder, address := self._builder.load(self._next))
        self._builder.store(self._builder.gep(address, [self._stride]), self._next)
