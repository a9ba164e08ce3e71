"""Train on only the tokens that the texts use, and restore the whole vocabulary afterwards."""

from accel_pipelines.vocabulary.reduction import (
    recreate_vocab,
    reduce_train_vocab,
    reduce_train_vocab_and_context,
)
from accel_pipelines.vocabulary.texts import get_texts_from_dataset

__all__ = [
    "get_texts_from_dataset",
    "recreate_vocab",
    "reduce_train_vocab",
    "reduce_train_vocab_and_context",
]
