"""py3langid's model, mapped from the cache. Unpacking it takes half a second and 100 MB."""

import hashlib
import io
from contextlib import suppress

import numpy as np
from py3langid.langid import MODEL_DIR, MODEL_FILE, LanguageIdentifier

from accel_pipelines.common import cache_folder
from accel_pipelines.common.imports import installed_version

_TABLES = "nb_ptc", "nb_pc", "nb_classes", "tk_nextmove", "tk_output", "tk_row"
_MOST_KEPT = 3


def language_identifier() -> LanguageIdentifier:
    if not cache_folder.size_limit():
        return LanguageIdentifier.from_model_file(MODEL_FILE)
    key = installed_version("py3langid"), (MODEL_DIR / MODEL_FILE).stat().st_size, _TABLES
    file = cache_folder.file_for(key, ".npy")
    with suppress(OSError, ValueError, EOFError):
        if cache_folder.known_checksum(file) == cache_folder.recalled(key):
            record = np.asarray(np.load(file, mmap_mode="r"))
            weights, priors, labels, moves, outputs, rows = (record[name] for name in _TABLES)
            return LanguageIdentifier(
                weights, priors, labels.tolist(), moves.data, outputs.tolist(), tk_row=rows.data
            )
    identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
    tables = tuple(np.asarray(getattr(identifier, name)) for name in _TABLES)
    fields = [(name, own.dtype, own.shape) for name, own in zip(_TABLES, tables, strict=True)]
    np.save(stream := io.BytesIO(), np.array(tables, np.dtype(fields, align=True)))
    cache_folder.keep(file, stream.getvalue(), _MOST_KEPT)
    cache_folder.remember(key, hashlib.sha256(stream.getvalue()).hexdigest())
    return identifier
