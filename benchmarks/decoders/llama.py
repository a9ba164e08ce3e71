"""llama.cpp through its C interface, with continuous batching and one copy of a shared prefix."""

import ctypes
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import llama_cpp as llama
import numpy as np

from accel_pipelines.common.arrays import Array
from benchmarks.decoders.work import Work

_ENTRIES, _SLOTS_EACH = 2048, 384
Entry = tuple[int, int, int, bool]  # token, position, sequence, whether its logits are wanted


class _Context:
    """The sequence after the last row holds the prefix, and a recurrent model's state after it."""

    def __init__(self, model: object, threads: int, rows: int, flash: bool, unified: bool) -> None:
        options = llama.llama_context_default_params()
        options.n_ctx, options.n_seq_max = (rows + 1) * _SLOTS_EACH, rows + 1
        options.n_batch, options.kv_unified, options.flash_attn_type = _ENTRIES, unified, int(flash)
        options.n_threads = options.n_threads_batch = threads
        self._context, self._rows = llama.llama_init_from_model(model, options), rows
        self._memory, self._batch = llama.llama_get_memory(self._context), _new_batch()
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))

    def best_tokens(self, entries: Sequence[Entry]) -> list[int]:
        return [int(row.argmax()) for row in self._logits(entries)]

    def logits_alone(self, prompt: list[int]) -> Array:
        llama.llama_memory_clear(self._memory, False)
        entries = [(token, at, 0, True) for at, token in enumerate(prompt)]
        return np.stack([row.copy() for row in self._logits(entries)])

    def _logits(self, entries: Sequence[Entry]) -> Iterator[Array]:
        batch = self._batch
        for first in range(0, len(entries), _ENTRIES):
            some = entries[first : first + _ENTRIES]
            batch.n_tokens = len(some)
            for at, (token, position, sequence, is_wanted) in enumerate(some):
                batch.token[at], batch.pos[at], batch.logits[at] = token, position, is_wanted
                batch.n_seq_id[at], batch.seq_id[at][0] = 1, sequence
            if llama.llama_decode(self._context, batch):
                raise RuntimeError("llama_decode failed.")
            for at in (at for at, entry in enumerate(some) if entry[3]):
                logits = llama.llama_get_logits_ith(self._context, at)
                yield np.ctypeslib.as_array(logits, [self._vocabulary])

    def work_on(self, work: Work, waiting: deque[int], outputs: list[list[int]]) -> None:
        prefix, running = work.prefix, dict[int, int]()  # prompts, by their sequence
        llama.llama_memory_clear(self._memory, False)
        self.best_tokens([(token, at, self._rows, False) for at, token in enumerate(prefix)])
        while True:
            with suppress(IndexError):
                for sequence in sorted(set(range(self._rows)) - running.keys()):
                    running[sequence] = waiting.popleft()
                    llama.llama_memory_seq_rm(self._memory, sequence, -1, -1)
                    if prefix:
                        llama.llama_memory_seq_cp(self._memory, self._rows, sequence, -1, -1)
            if not running:
                return
            entries, owners = [], []
            for sequence, index in sorted(running.items()):
                prompt, output = work.prompts[index], outputs[index]
                tokens = prompt + (work.forced[index][:-1] if work.forced else output)
                for at in range(len(tokens) - 1 if output else len(prefix), len(tokens)):
                    entries.append((tokens[at], at, sequence, at + 1 >= len(prompt)))
                    owners += [output] * entries[-1][3]
            for output, token in zip(owners, self.best_tokens(entries), strict=True):
                output.append(token)
            running = {s: n for s, n in running.items() if len(outputs[n]) < work.new_tokens[n]}


def _new_batch() -> "llama.llama_batch":
    return llama.llama_batch_init(_ENTRIES, 0, 1)


def _loaded(file: str) -> object:
    llama.llama_backend_init()
    options = llama.llama_model_default_params()
    options.use_extra_bufts = True  # It repacks four-bit weights for this CPU.
    if not (model := llama.llama_model_load_from_file(file.encode(), options)):
        raise RuntimeError(f"{file} could not be loaded.")
    return model


def logits_of(file: str, cores: int, prompts: list[list[int]]) -> Iterator[Array]:
    return map(_Context(_loaded(file), cores, 1, False, False).logits_alone, prompts)


def generator(
    file: str, cores: int, workers: int, batch_size: int, flash: bool, unified: bool
) -> Callable[[Work], list[list[int]]]:
    model = _loaded(file)
    contexts = [
        _Context(model, cores // workers, batch_size, flash, unified) for _ in range(workers)
    ]

    def generate(work: Work) -> list[list[int]]:
        waiting = deque(sorted(range(len(work.prompts)), key=lambda n: -len(work.prompts[n])))
        outputs: list[list[int]] = [[] for _ in waiting]
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(lambda context: context.work_on(work, waiting, outputs), contexts))
        return outputs

    return generate


def quantize(source: str, target: str, kind: str) -> None:
    options = llama.llama_model_quantize_default_params()
    options.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{kind}")
    options.max_buf_size = 2**28
    if llama.llama_model_quantize(source.encode(), target.encode(), ctypes.byref(options)):
        raise RuntimeError(f"{source} could not be quantised.")
