"""The end of every input pipeline: batches of one shape, for all the replicas."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from accel_pipelines.xla.library import tensorflow
from accel_pipelines.xla.strategies import as_strategy, is_remote

_MOST_SHUFFLED = 100_000


@dataclass(frozen=True)
class BatchLayout:
    strategy: Any
    size: int  # over all replicas
    training: bool
    seed: int | None

    @classmethod
    def of(cls, strategy: Any, batch_size: int, training: bool, seed: int | None) -> "BatchLayout":
        if not isinstance(batch_size, Integral) or batch_size < 1:
            raise ValueError(f"batch_size must be a whole number from 1 up, not {batch_size!r}.")
        chosen = as_strategy(strategy)
        return cls(chosen, batch_size * chosen.num_replicas_in_sync, training, seed)

    def refuse_local(self, paths: Iterable[str]) -> None:
        if is_remote(self.strategy) and (local := [path for path in paths if "://" not in path]):
            raise ValueError(f"A remote TPU cannot read {local[0]}. Put it in a gs:// bucket.")

    def batches(
        self,
        rows: Any,
        count: int,
        prepare: Callable[..., Any] | None = None,
        shuffled: bool = False,
    ) -> Any:
        """`prepare` acts on each row after shuffling, so that the buffer stays small."""
        tf = tensorflow()
        if count < (self.size if self.training else 1):
            replicas = self.strategy.num_replicas_in_sync
            raise ValueError(
                f"The source has {count} rows, fewer than one batch of {self.size} "
                f"({self.size // replicas} for each of {replicas} replicas)."
            )
        rows = rows.apply(tf.data.experimental.assert_cardinality(count))
        if self.training and not shuffled:
            rows = rows.shuffle(min(count, _MOST_SHUFFLED), self.seed)
        if prepare is not None:
            rows = rows.map(prepare, tf.data.AUTOTUNE)
        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = (
            tf.data.experimental.AutoShardPolicy.DATA
        )
        batches = rows.batch(self.size, drop_remainder=self.training)
        return batches.prefetch(tf.data.AUTOTUNE).with_options(options)
