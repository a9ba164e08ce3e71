"""The time that a job's matrix products alone would take, at the best rates of this CPU."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
import torch
import transformers

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.compiled_decoding import CompiledDecoding
from accel_pipelines.engine.decoding import StepwiseDecoding
from accel_pipelines.engine.prompt_reader import PromptReader
from accel_pipelines.kernels.cpu.gemm.formats import FORMATS
from accel_pipelines.kernels.cpu.gemm.microkernel import multiply_tile
from accel_pipelines.kernels.cpu.workspace import allocate

_DEPTH, _REPEATS = 64, 200_000  # A panel that stays in the first-level cache.


class Products:
    """Counts the source tokens and decoder rows that the engine runs from now on."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._tokens: list[int] = []
        self._rows: list[int] = []
        read, advance = PromptReader._with_sources, CompiledDecoding.advance

        def reading(reader: Any, prompts: Any) -> Any:
            self._tokens.append(sum(each.size for each in prompts))
            return read(reader, prompts)

        def advancing(decoding: Any, pause: Any) -> Any:
            before, finished = decoding._tables.places.copy(), advance(decoding, pause)
            steps = decoding._tables.places["length"] - before["length"]
            self._rows.append(
                int(before["rows"].sum() + (steps - 1).clip(0).sum() * decoding._rules.beams)
            )
            return finished

        def stepping(decoding: Any, pause: Any, step: Any = StepwiseDecoding.advance) -> Any:
            self._rows.append(decoding.rows)
            return step(decoding, pause)

        for kind, name, counting in (
            (PromptReader, "_with_sources", reading),
            (CompiledDecoding, "advance", advancing),
            (StepwiseDecoding, "advance", stepping),
        ):
            setattr(kind, name, counting)

    def seconds(self, precision: str, cores: int) -> float:
        config = transformers.AutoConfig.from_pretrained(self._model)
        with torch.device("meta"):
            model = transformers.AutoModelForSeq2SeqLM.from_config(config)
        on_source = ("EncDecAttention.k", "EncDecAttention.v", "encoder_attn.k", "encoder_attn.v")
        operations = 0
        for name, layer in model.named_modules():
            if isinstance(layer, torch.nn.Linear):
                per_token = "encoder" in name.split(".") or any(part in name for part in on_source)
                operations += (
                    2 * layer.weight.numel() * sum(self._tokens if per_token else self._rows)
                )
        return operations / best_rate(precision, cores)


@numba.njit(nogil=True)
def _repeat_tile(inputs: Array, panel: Array, sums: Array, repeats: int) -> None:
    for _ in range(repeats):
        multiply_tile(inputs, panel, sums, 0, 64)


def best_rate(precision: str, cores: int) -> float:
    """Operations a second on all cores, for products that never wait for memory."""
    own = FORMATS[precision]
    dtype, tile, group = own.storage, own.tile, own.group

    def rate(_: int) -> float:
        inputs = allocate(dtype, tile.rows, (_DEPTH + 16) * group)
        panel = allocate(dtype, _DEPTH, tile.width, group)
        inputs[:] = panel[:] = 0
        sums = allocate("float32", tile.rows, tile.width)
        times = []
        for _ in range(30):  # until the threads have settled on cores of their own
            start = time.perf_counter()
            _repeat_tile(inputs, panel, sums, _REPEATS)
            times.append(time.perf_counter() - start)
        return 2 * tile.rows * panel.size * _REPEATS / min(times)

    with ThreadPoolExecutor(cores) as pool:
        return sum(pool.map(rate, range(cores)))


@numba.njit(nogil=True)
def _read(words: Array) -> int:
    """In four streams, which a core reads faster than one."""
    total, quarter = 0, len(words) // 4
    a, b, c, d = words[:quarter], words[quarter:], words[2 * quarter :], words[3 * quarter :]
    for at in range(quarter):
        total += a[at] ^ b[at] ^ c[at] ^ d[at]
    return total


def memory_bandwidth(cores: int) -> float:
    """Bytes a second that all cores read together."""
    parts, times = [np.ones(2**27 // cores, np.int64) for _ in range(cores)], []
    with ThreadPoolExecutor(cores) as pool:
        for _ in range(20):
            start = time.perf_counter()
            list(pool.map(_read, parts))
            times.append(time.perf_counter() - start)
    return sum(part.nbytes for part in parts) / min(times)
