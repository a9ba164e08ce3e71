"""When loading fails, names the file at fault, or the other runtime that the model is for."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import sentencepiece
import tokenizers
import transformers
from safetensors import safe_open

from accel_pipelines.errors import ExportError, UnsupportedError
from accel_pipelines.weights.hub import comes_of_reading, local_folder
from accel_pipelines.weights.manifest import MANIFEST, damaged_export
from accel_pipelines.weights.weight_files import read_pickled

# A snapshot of the hub's may hold no more than its config.
_CTRANSLATE2_KEYS = {"add_source_bos", "multi_query_attention", "suppress_ids_begin"}


def _is_for_ctranslate2(folder: Path) -> bool:
    if any(any(folder.glob(each)) for each in ("*.safetensors", "pytorch_model*.bin")):
        return False
    if (folder / "model.bin").is_file() and any(folder.glob("*vocabulary.*")):
        return True
    with suppress(OSError, ValueError, TypeError):
        keys = set(json.loads((folder / "config.json").read_bytes()))
        return "model_type" not in keys and not keys.isdisjoint(_CTRANSLATE2_KEYS)
    return False


_LFS_POINTER = b"version https://git-lfs"
_SLIPS = ArithmeticError, AttributeError, LookupError, TypeError


def _read_object(file: Path) -> dict[str, Any]:
    if not isinstance(content := json.loads(file.read_text(encoding="utf-8")), dict):
        raise ValueError("it holds no JSON object")
    return content


def _read_config(file: Path) -> None:
    content = _read_object(file)
    if not {"model_type", "auto_map", "architecture"} & content.keys():
        raise ValueError("it names no model_type")
    if content.get("model_type") in transformers.CONFIG_MAPPING:
        transformers.CONFIG_MAPPING[content["model_type"]].from_dict(content)


def _unknown_text_part(folder: Path) -> str | None:
    """transformers explains an unknown model, but not a known one on an unknown decoder."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        content = _read_object(folder / "config.json")
        outer, text = content["model_type"], content["text_config"]["model_type"]
        try:
            transformers.CONFIG_MAPPING[outer].from_dict(content)
        except (KeyError, ValueError) as error:
            return text if text not in transformers.CONFIG_MAPPING and text in str(error) else None
    return None


# The first pattern that matches a file's name holds.
_READERS: dict[str, Callable[[Path], object]] = {
    "config.json": _read_config,
    "generation_config.json": lambda f: transformers.GenerationConfig.from_dict(_read_object(f)),
    "tokenizer.json": lambda file: tokenizers.Tokenizer.from_file(str(file)),
    "*.index.json": lambda file: dict(_read_object(file)["weight_map"]),
    **dict.fromkeys(["*_config.json", "vocab.json", "*_tokens*.json"], _read_object),
    "*.safetensors": lambda file: safe_open(file, "np"),
    "*_model*.bin": read_pickled,
    **dict.fromkeys(["*.spm", "*.model"], lambda f: sentencepiece.SentencePieceProcessor(str(f))),
}


class _UnreadableModelError(OSError, ValueError):
    """transformers raises either, depending on the file and the task."""


@contextmanager
def naming_damage(name: object, hub: Mapping[str, Any], as_stored: bool) -> Iterator[None]:
    """Each library has errors of its own for a bad file, and few of them say which.

    `as_stored` says that no argument changes what is loaded.
    """
    try:
        yield
    except (ExportError, UnsupportedError):
        raise
    except Exception as error:
        if not isinstance(name, str) or (folder := local_folder(name, hub)) is None:
            raise
        if _is_for_ctranslate2(folder):
            raise _UnreadableModelError(
                f"{name} was converted for CTranslate2, whose format is not read. Name the "
                "transformers model that it was made from."
            ) from error
        if not comes_of_reading(error):
            raise
        if (gguf := folder / hub.get("gguf_file", "")).is_file() and (why := _damage_in_gguf(gguf)):
            raise _UnreadableModelError(
                f"{gguf} is cut short or malformed ({why}). Copy or download it again."
            ) from error
        if kind := _unknown_text_part(folder):
            raise _UnreadableModelError(
                f"{name} is built on {kind}, which transformers {transformers.__version__} does "
                "not have. Upgrade transformers."
            ) from error
        is_export, damage = (folder / MANIFEST).exists(), next(_damage_in(folder), None)
        if (
            damage is None
            and is_export
            and as_stored
            and isinstance(error.__cause__ or error, _SLIPS)
        ):
            damage = f"one of its JSON files has a wrong value ({_brief(error.__cause__ or error)})"
        if damage is None:
            raise
        if is_export:
            raise damaged_export(folder, damage) from error
        remedy = "Copy or download it again."
        raise _UnreadableModelError(
            f"The model in {folder} is damaged: {damage}. {remedy}"
        ) from error


def _damage_in(folder: Path) -> Iterator[str]:
    unused = set(folder.glob("*.bin")) if any(folder.glob("*.safetensors")) else set()
    for file in sorted(set(filter(Path.is_file, folder.glob("*"))) - unused):
        for read in [read for pattern, read in _READERS.items() if file.match(pattern)][:1]:
            with file.open("rb") as stream:
                if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
                    yield f"{file.name} is only a Git LFS pointer, which `git lfs pull` replaces"
            try:
                read(file)
            except Exception as error:
                yield f"{file.name} is cut short or malformed ({_brief(error)})"


def _damage_in_gguf(file: Path) -> str | None:
    try:
        import_module("gguf").GGUFReader(file)
    except Exception as error:
        return None if isinstance(error, ImportError) else _brief(error)
    return None


def _brief(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:150]}"
