"""Tokenizers on `tokenizers` or `sentencepiece` alone, which start without transformers.

They have the part of a transformers tokenizer's interface that translating uses, so the same code
takes either. `tokenizer_cache.py` makes one from transformers' own.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, Literal, NoReturn

from tokenizers import AddedToken, Tokenizer

from accel_pipelines.common.digests import digest_of

_SPACE = "\u2581"  # as SentencePiece writes it


class LightTokenizer:
    unk_token_id: int | None
    chat_template: Any
    special_tokens_map: Mapping[str, Any]

    def __init__(self, facts: Mapping[str, Any]) -> None:
        vars(self).update(facts["attributes"])
        self.id_to_lang_token = dict(facts["id_to_lang_token"])
        self.added_tokens_decoder = {index: AddedToken(**own) for index, own in facts["added"]}
        self.vocabulary_digest: str = facts["vocabulary_digest"]
        self._added_vocabulary: dict[str, int] = facts["added_vocabulary"]
        self._frames = facts["frames"]  # the tokens before and after a text, by `src_lang`

    def __call__(
        self,
        texts: Sequence[str] = (),
        text_target: str | None = None,
        add_special_tokens: bool = True,
        truncation: Literal[False] = False,
        return_attention_mask: Literal[False] = False,
        verbose: Literal[False] = False,
    ) -> dict[str, Any]:
        """Several sources, or one target without special tokens."""
        assert not truncation
        if text_target is not None:
            assert not add_special_tokens
            return {"input_ids": self._ids([text_target], is_target=True)[0]}
        frame = self._frames[getattr(self, "src_lang", None) or ""]
        before, after = frame if add_special_tokens else ([], [])
        return {"input_ids": [before + ids + after for ids in self._ids(texts, is_target=False)]}

    def encode(
        self, text: str, add_special_tokens: bool = True, verbose: Literal[False] = False
    ) -> list[int]:
        return self([text], add_special_tokens=add_special_tokens)["input_ids"][0]

    def decode(
        self,
        ids: Sequence[int],
        skip_special_tokens: Literal[True],
        clean_up_tokenization_spaces: Literal[False],
    ) -> str:
        assert skip_special_tokens and not clean_up_tokenization_spaces
        return self._text(ids)

    def convert_ids_to_tokens(self, ids: int | Sequence[int]) -> Any:
        return self._piece(ids) if isinstance(ids, int) else list(map(self._piece, ids))

    def get_added_vocab(self) -> dict[str, int]:
        return self._added_vocabulary

    def get_chat_template(self, template: str | None = None) -> str:
        own = self.chat_template
        return template or (own["default"] if isinstance(own, dict) else own)

    def apply_chat_template(
        self, messages: Any, chat_template: str, tokenize: Literal[False], **variables: Any
    ) -> str:
        given = {**self.special_tokens_map, "tools": None, "documents": None, **variables}
        return _compiled(chat_template).render(messages=messages, **given)

    def convert_tokens_to_ids(self, token: str) -> int | None:
        raise NotImplementedError

    def get_vocab(self) -> dict[str, int]:
        raise NotImplementedError

    def _ids(self, texts: Sequence[str], is_target: bool) -> list[list[int]]:
        raise NotImplementedError

    def _text(self, ids: Sequence[int]) -> str:
        raise NotImplementedError

    def _piece(self, index: int) -> str | None:
        raise NotImplementedError


class JsonTokenizer(LightTokenizer):
    """T5's, mBART's, NLLB's and the decoders'."""

    def __init__(self, facts: Mapping[str, Any], description: bytes) -> None:
        super().__init__(facts)
        self._backend = Tokenizer.from_buffer(description)
        self._backend.no_truncation()
        self._backend.no_padding()

    @cached_property
    def line_breaks(self) -> list[int]:
        """The tokens that hold one."""
        ids = sorted(self.get_vocab().values())
        texts = self._backend.decode_batch([[each] for each in ids], skip_special_tokens=False)
        return [each for each, text in zip(ids, texts, strict=True) if "\n" in text]

    def convert_tokens_to_ids(self, token: str) -> int | None:
        index = self._backend.token_to_id(token)
        return self.unk_token_id if index is None else index

    def get_vocab(self) -> dict[str, int]:
        return self._backend.get_vocab()

    def _ids(self, texts: Sequence[str], is_target: bool) -> list[list[int]]:
        return [each.ids for each in self._backend.encode_batch(texts, add_special_tokens=False)]

    def _text(self, ids: Sequence[int]) -> str:
        return self._backend.decode(ids, skip_special_tokens=True)

    def _piece(self, index: int) -> str | None:
        return self._backend.id_to_token(index)


class PieceTokenizer(LightTokenizer):
    """Marian's and M2M100's: SentencePiece splits a text, and a vocabulary numbers the pieces."""

    all_special_tokens: list[str]
    encoder: dict[str, int]

    def __init__(self, facts: Mapping[str, Any], source: bytes, target: bytes) -> None:
        from sentencepiece import SentencePieceProcessor

        super().__init__(facts)
        self._splitters = [SentencePieceProcessor(model_proto=own) for own in (source, target)]
        self._joiner = self._splitters[facts["joins_as_target"]]
        own = self.encoder | self._added_vocabulary
        other = facts["target_vocabulary"]
        self._vocabularies = own, other | self._added_vocabulary if other else own
        self._unknown_ids: list[int] = facts["unknown_ids"]
        self._pieces: list[str] = facts["pieces"]  # The last stands for all later ids.
        self._skipped, self._special = set(facts["skipped"]), set(self.all_special_tokens)
        self._is_marian = hasattr(self, "supported_language_codes")
        self._added = {each.content: each for each in self.added_tokens_decoder.values()}
        longest_first = sorted(self._added, key=len, reverse=True)
        self._added_pattern = re.compile(f"({'|'.join(map(re.escape, longest_first))})")

    def convert_tokens_to_ids(self, token: str) -> int | None:
        return self._vocabularies[0].get(token, self.unk_token_id)

    def get_vocab(self) -> dict[str, int]:
        return dict(self._vocabularies[0])

    def _ids(self, texts: Sequence[str], is_target: bool) -> list[list[int]]:
        vocabulary = self._vocabularies[is_target]
        unknown = self._unknown_ids[is_target]
        splits = (self._split(text, self._splitters[is_target]) for text in texts)
        return [[vocabulary.get(piece, unknown) for piece in pieces] for pieces in splits]

    def _split(self, text: str, splitter: Any) -> list[str]:
        parts, pieces = self._added_pattern.split(text), []  # Every second one is an added token.
        for at in range(0, len(parts), 2):
            part, after = parts[at], parts[at + 1 : at + 2]
            if at and self._added[parts[at - 1]].rstrip:
                part = part.lstrip()
            if after and self._added[after[0]].lstrip:
                part = part.rstrip()
            if tag := self._is_marian and re.match(">>.*?<<", part, re.DOTALL):
                pieces.append(tag[0])
                part = part[tag.end() :]
            pieces += splitter.encode(part, out_type=str) + after
        return pieces

    def _text(self, ids: Sequence[int]) -> str:
        text, run, last = "", list[str](), len(self._pieces) - 1
        for index in (min(each, last) for each in ids):
            if index in self._skipped:
                continue
            if (piece := self._pieces[index]) in self._special:  # under another id than its own
                text, run = text + self._joiner.decode_pieces(run) + piece, []
                text += " " * self._is_marian
            else:
                run.append(piece)
        text += self._joiner.decode_pieces(run)
        return (text.replace(_SPACE, " ") if self._is_marian else text).strip()

    def _piece(self, index: int) -> str:
        return self._pieces[min(index, len(self._pieces) - 1)]


def vocabulary_digest(tokenizer: Any) -> str:
    """Of either kind. A large vocabulary's takes a second, so a light one has it ready."""
    if isinstance(tokenizer, LightTokenizer):
        return tokenizer.vocabulary_digest
    return digest_of(sorted(tokenizer.get_vocab().items()))


@lru_cache(8)
def _compiled(template: str) -> Any:
    """With the settings that chat templates are written for."""
    import jinja2.sandbox

    def refuse(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    # That block of transformers' only marks a reply for training. SmolLM3 has it.
    template = re.sub(r"(\{%[-+]?\s*)generation\b", r"\1if true", template)
    template = re.sub(r"(\{%[-+]?\s*)endgeneration\b", r"\1endif", template)
    return environment.from_string(template, {"raise_exception": refuse})
