"""Reduces a `tokenizers.Tokenizer`, so that the texts it has seen split as they did."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from tokenizers import Tokenizer

from accel_pipelines.errors import UnsupportedError

_BYTE = re.compile("<0x[0-9A-F]{2}>")


class Backend:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._layout = json.loads(tokenizer.to_str())
        self._model = model = self._layout["model"]
        if model["type"] not in ("WordPiece", "WordLevel", "BPE", "Unigram"):
            raise UnsupportedError(f"A {model['type']} tokenizer cannot be reduced.")
        self._ids: dict[str, int] = model["vocab"]
        if model["type"] == "Unigram":
            self._ids = {piece: token for token, (piece, _) in enumerate(model["vocab"])}

    def needed(self, used: Iterable[int]) -> set[int]:
        """These, what they are made from, and what text that was never seen falls back on."""
        model, ids = self._model, self._ids
        kept = {*used, *(added["id"] for added in self._layout["added_tokens"])}
        kept |= {model.get("unk_id"), ids.get(model.get("unk_token"))} - {None}
        if model.get("byte_fallback"):
            kept |= {token for piece, token in ids.items() if _BYTE.fullmatch(piece)}
        if model["type"] != "BPE":
            return kept
        parts: defaultdict[int, list[int]] = defaultdict(list)
        for pair in model["merges"]:
            parts[ids[self._merged(pair)]] += [ids[piece] for piece in pair]
        if not model.get("unk_token") or "ByteLevel" in json.dumps(self._layout["pre_tokenizer"]):
            ending = model.get("end_of_word_suffix") or ""
            kept |= {token for piece, token in ids.items() if len(piece.removesuffix(ending)) == 1}
        waiting = list(kept)
        while waiting:
            new = set(parts.get(waiting.pop(), ())) - kept
            kept |= new
            waiting += new
        return kept

    def reduced(self, new_ids: Mapping[int, int]) -> Tokenizer:
        """`new_ids` keeps the tokens' order."""
        model = dict(self._model)
        if model["type"] == "Unigram":
            pieces = [list(each) for token, each in enumerate(model["vocab"]) if token in new_ids]
            if model["unk_id"] is not None:
                model["unk_id"] = new_ids[model["unk_id"]]
                # An unknown character's cost follows from the lowest score, which must not rise.
                pieces[model["unk_id"]][1] = min(score for _, score in model["vocab"])
            model["vocab"] = pieces
        else:
            kept = {piece: new_ids[token] for piece, token in self._ids.items() if token in new_ids}
            model["vocab"] = kept
            if "merges" in model:
                model["merges"] = [pair for pair in model["merges"] if self._merged(pair) in kept]
        others = {name: _with_ids(part, new_ids) for name, part in self._layout.items()
                  if name != "model"}  # fmt: skip
        return Tokenizer.from_str(json.dumps({**others, "model": model}))

    def _merged(self, pair: list[str]) -> str:
        return pair[0] + pair[1].removeprefix(self._model.get("continuing_subword_prefix") or "")


def carry_template(source: Tokenizer, target: Tokenizer, new_ids: Mapping[int, int]) -> None:
    """The special tokens around a text change with its language."""
    layout = json.loads(source.to_str())
    layout["post_processor"] = _with_ids(layout["post_processor"], new_ids)
    target.post_processor = Tokenizer.from_str(json.dumps(layout)).post_processor


def _with_ids(part: Any, new_ids: Mapping[int, int], is_id: bool = False) -> Any:
    if isinstance(part, dict):
        names = ("id", "ids", "pad_id", "cls", "sep")
        return {name: _with_ids(own, new_ids, name in names) for name, own in part.items()}
    if isinstance(part, list):
        return [_with_ids(each, new_ids, is_id) for each in part]
    return new_ids[part] if is_id and type(part) is int else part
