"""Knows a model that was converted for another runtime, which is sound but cannot be loaded."""

import json
from contextlib import suppress
from pathlib import Path

# A snapshot of the hub's may hold no more than its config.
_CTRANSLATE2_KEYS = {"add_source_bos", "multi_query_attention", "suppress_ids_begin"}


def is_for_ctranslate2(folder: Path) -> bool:
    if any(any(folder.glob(each)) for each in ("*.safetensors", "pytorch_model*.bin")):
        return False
    if (folder / "model.bin").is_file() and any(folder.glob("*vocabulary.*")):
        return True
    with suppress(OSError, ValueError, TypeError):
        keys = set(json.loads((folder / "config.json").read_bytes()))
        return "model_type" not in keys and not keys.isdisjoint(_CTRANSLATE2_KEYS)
    return False
