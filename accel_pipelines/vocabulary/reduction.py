"""Reduces a model and its tokenizer together, and restores them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from accel_pipelines.dropin.hf.compat import fast_form
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.vocabulary import tokenizer as tokenizers
from accel_pipelines.vocabulary.backend import Backend
from accel_pipelines.vocabulary.renumbering import ids_in_configs, renumber_model
from accel_pipelines.vocabulary.tables import VALUES, Saved, Tables
from accel_pipelines.vocabulary.texts import survey

_PRIVATE = "_accel_pipelines_whole"
_LOW_PADDING = 16


@dataclass(frozen=True)
class _Whole:
    """What a restore needs. A copy of its owner shares it, and a pickle leaves it out."""

    used: list[int]
    tokenizer: tokenizers.Original | None = None
    tables: Saved | None = None
    optimizer: Any = None

    def __deepcopy__(self, memo: object) -> "_Whole":
        return self

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(None), ()


def reduce_train_vocab_and_context(
    model: Any,
    tokenizer: Any,
    texts: Iterable[Any],
    empty_cuda_cache: bool | None = None,
    optimizer: Any = None,
) -> tuple[list[int], dict[str, int], Tensor]:
    """Reduce the model and the tokenizer, in place, to the tokens of `texts`.

    Args:
        texts: Strings, lists of words, or pairs of either. It is read once.
        empty_cuda_cache: Whether to give the full weights' memory back before the reduced ones
            arrive. By default it does on CUDA.
        optimizer: One that exists already. Its state is reduced and restored too.

    Returns:
        The arguments of `recreate_vocab`: the old ids of the tokens kept, the whole vocabulary,
        and the whole embeddings, on the CPU.
    """
    if any(vars(each).get(_PRIVATE) for each in (model, tokenizer)):
        raise ValueError("The model or the tokenizer is reduced already. Restore it first.")
    tables, fast = Tables(model), fast_form(tokenizer)
    tables.check(optimizer)
    backend, vocabulary = Backend(fast.backend_tokenizer), tokenizer.get_vocab()
    seen, sample = survey(tokenizer, texts)
    used = sorted(backend.needed(seen | _always_kept(model, tokenizer, tables.size)))
    if used[-1] >= tables.size:
        raise UnsupportedError(
            f"The tokenizer has the token {used[-1]}, but the model has only {tables.size}. Call "
            "resize_token_embeddings first."
        )
    new_ids = {old: new for new, old in enumerate(used)}
    reduced = tokenizers.reduced_copy(fast, backend, new_ids)
    tokenizers.check_same_pieces(tokenizer, reduced, sample, new_ids)

    tables.clear_other_optimizers(optimizer)
    saved = tables.reduce(used, optimizer, _empties_cache(empty_cuda_cache, tables))
    _renumber(model, tables, new_ids, len(used))
    vars(model)[_PRIVATE] = _Whole(used, tables=saved, optimizer=optimizer)
    original = tokenizers.become(tokenizer, reduced)
    vars(tokenizer)[_PRIVATE] = _Whole(used, tokenizer=original)
    return list(used), vocabulary, saved[tables.name, VALUES]


def recreate_vocab(
    model: Any,
    tokenizer: Any,
    used_tokens: list[int],
    saved_vocab: dict[str, int],
    saved_embeddings: Tensor,
    empty_cuda_cache: bool | None = None,
) -> None:
    """Restore both in place, with the trained rows merged into the whole tables."""
    _restore(model, tokenizer, used_tokens, saved_embeddings, empty_cuda_cache, in_place=False)


def _restore(
    model: Any,
    tokenizer: Any,
    used: list[int],
    embeddings: Tensor,
    empty_cuda_cache: bool | None,
    in_place: bool,
) -> None:
    """Copies of a reduced model share what was saved, so only a block may write into that."""
    of_model, of_tokenizer = (vars(each).get(_PRIVATE) for each in (model, tokenizer))
    if of_model is None or of_tokenizer is None:
        raise ValueError(
            "Only the objects that were reduced can be restored, once. Load a reduced checkpoint's "
            "weights into a model that you have reduced with the same texts."
        )
    tables = Tables(model, dict.fromkeys(name for name, _ in of_model.tables))
    whole = of_model.tables[tables.name, VALUES]
    if not list(used) == of_model.used == of_tokenizer.used or embeddings.shape != whole.shape:
        raise ValueError("The tokens and the embeddings are not those of this reduction.")
    if tables.size < len(used):
        raise UnsupportedError("The model lost tokens while it was reduced.")

    saved = {**of_model.tables, (tables.name, VALUES): embeddings.detach()}
    saved = {key: full if in_place else full.clone() for key, full in saved.items()}
    del vars(model)[_PRIVATE], vars(tokenizer)[_PRIVATE]
    ids = tokenizers.restore(tokenizer, of_tokenizer.tokenizer, used)
    # A table that was resized may have spare rows, which go to the end.
    end = max(len(whole), len(tokenizer))
    ids += range(end, end + tables.size - len(ids))
    rows = ids[: tables.size]
    size = max(len(whole), max(rows) + 1)
    tables.clear_other_optimizers(of_model.optimizer)
    tables.restore(saved, rows, size, of_model.optimizer, _empties_cache(empty_cuda_cache, tables))
    _renumber(model, tables, dict(enumerate(ids)), size)


@contextmanager
def reduce_train_vocab(
    model: Any,
    tokenizer: Any,
    texts: Iterable[Any],
    empty_cuda_cache: bool | None = None,
    optimizer: Any = None,
) -> Iterator[None]:
    """`reduce_train_vocab_and_context` for a block, and `recreate_vocab` however it ends."""
    context = reduce_train_vocab_and_context(model, tokenizer, texts, empty_cuda_cache, optimizer)
    try:
        yield
    finally:
        try:
            _restore(model, tokenizer, context[0], context[2], empty_cuda_cache, in_place=True)
        except UnsupportedError as cause:
            error = UnsupportedError(
                f"{cause} So the model is still reduced. Undo that, as by merging adapters, and "
                "call recreate_vocab(model, tokenizer, *error.context)."
            )
            vars(error)["context"] = context
            raise error from cause


def _always_kept(model: Any, tokenizer: Any, size: int) -> set[int]:
    languages = getattr(tokenizer, "lang_code_to_id", {}).values()
    kept = {*ids_in_configs(model), *tokenizer.all_special_ids, *languages}
    # RoBERTa and its kin count positions from the padding token's id, so it must not move.
    paddings = [getattr(module, "padding_idx", None) or 0 for module in model.modules()]
    kept.update(range(max(each for each in paddings if each < _LOW_PADDING) + 1), paddings)
    return {token for token in kept if 0 <= token < size}


def _renumber(model: Any, tables: Tables, new_ids: dict[int, int], size: int) -> None:
    def renumber(token: int) -> int:
        return new_ids.get(token, token)

    tables.resize_layers(renumber)
    renumber_model(model, renumber, tables.size, size)


def _empties_cache(asked: bool | None, tables: Tables) -> bool:
    return tables.embeddings.is_cuda if asked is None else asked
