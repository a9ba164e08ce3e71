"""py3langid's model, mapped from the cache. Unpacking it takes half a second and 100 MB."""

import hashlib
import io
import unicodedata
from contextlib import suppress

import numpy as np
from py3langid.langid import MODEL_DIR, MODEL_FILE, LanguageIdentifier

from accel_pipelines.common import cache_folder
from accel_pipelines.common.arrays import Array
from accel_pipelines.common.imports import installed_version

_TABLES = "nb_ptc", "nb_pc", "nb_classes", "tk_nextmove", "tk_output", "tk_row"
_MOST_KEPT = 3
_SCALE = 1024  # of the weights, as int16. NumPy is slow to widen float16.
_LONGEST_FEATURE = 6  # bytes
_NO_TEXT = b"\xff" * (_LONGEST_FEATURE - 1)  # UTF-8 lacks it, so the automaton stays at its start.


class _Identifier:
    """py3langid's scores. That walks its automaton byte by byte, and waits for memory at each.

    A state depends only on the last few bytes, so here all places take those few steps together.
    """

    def __init__(self, tables: Array) -> None:
        self._weights, self._priors, labels, self._moves, self._features, rows = (
            tables[name] for name in _TABLES
        )
        self._starts = rows.astype(np.uint32) << 8  # of each state's moves
        self._after_a_byte = self._starts[self._moves[self._starts[0] :][:256]]
        self._columns: list[str] = labels.tolist()  # A language may have one for each script.
        self.labels = list(dict.fromkeys(self._columns))

    def best(self, text: str) -> str:
        return self._columns[self._scores(text).argmax()]

    def rank(self, text: str) -> dict[str, float]:
        """Each language's log-likelihood, the best first."""
        order = np.argsort(-(scores := self._scores(text)), kind="stable")
        ranked: dict[str, float] = {}
        for column, score in zip(order.tolist(), scores[order].tolist(), strict=True):
            ranked.setdefault(self._columns[column], score)
        return ranked

    def _scores(self, text: str) -> Array:
        text = unicodedata.normalize("NFC", text.lower() if text.isupper() else text)
        data = np.frombuffer(_NO_TEXT + text.encode(errors="surrogatepass"), np.uint8)
        data, size = data.astype(np.uint32), len(data) - len(_NO_TEXT)
        starts = self._after_a_byte.take(data[:size])
        for step in range(1, _LONGEST_FEATURE - 1):
            starts = self._starts.take(self._moves.take(starts + data[step : step + size]))
        found = np.empty(size + 2, np.int32)  # between two bounds. No feature is -1.
        found[1:-1] = self._features.take(self._moves.take(starts + data[len(_NO_TEXT) :]))
        found[0], found[-1] = -1, len(self._weights)
        found.sort()
        lasts = (found[1:] != found[:-1]).nonzero()[0]  # of the runs. The first is of -1.
        if len(lasts) == 1:
            return np.full(len(self._columns), np.finfo(np.float32).min)
        counts = np.log1p(lasts[1:] - lasts[:-1], dtype=np.float32)
        weights = self._weights.take(found.take(lasts[1:]), axis=0)
        return counts @ weights.astype(np.float32) / _SCALE + self._priors


def language_identifier() -> _Identifier:
    if not cache_folder.size_limit():
        return _Identifier(_unpacked())
    key = installed_version("py3langid"), (MODEL_DIR / MODEL_FILE).stat().st_size, _TABLES, _SCALE
    file = cache_folder.file_for(key, ".npy")
    with suppress(OSError, ValueError, EOFError):
        if cache_folder.known_checksum(file) == cache_folder.recalled(key):
            return _Identifier(np.asarray(np.load(file, mmap_mode="r")))
    np.save(stream := io.BytesIO(), tables := _unpacked())
    cache_folder.keep(file, stream.getvalue(), _MOST_KEPT)
    cache_folder.remember(key, hashlib.sha256(stream.getvalue()).hexdigest())
    return _Identifier(tables)


def _unpacked() -> Array:
    """All the tables, as one record."""
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    weights, *others = (np.asarray(getattr(identifier, name)) for name in _TABLES)
    tables = (weights * _SCALE).round().astype(np.int16), *others
    fields = [(name, own.dtype, own.shape) for name, own in zip(_TABLES, tables, strict=True)]
    return np.array(tables, np.dtype(fields, align=True))
