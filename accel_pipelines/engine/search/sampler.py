"""From a step's logits to the few tokens that search goes on with."""

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.search.logits_processors import LogitsProcessors
from accel_pipelines.engine.search.sequences import Sequences
from accel_pipelines.kernels.output import Logits


class Sampler:
    allowed_mass: Array  # by row: the logarithm of what the last `candidates` left possible

    def __init__(self, options: SearchOptions) -> None:
        self._options, self._processors = options, LogitsProcessors(options)

    def tokens(self, logits: Logits, sequences: Sequences) -> tuple[Array, Array | float]:
        """Each row's next token, and its log-probability if scores are asked for."""
        options, starts = self._options, np.arange(len(sequences.lengths)) * logits.width
        with_scores = options.with_scores or options.with_confidence
        if not options.reads_whole_rows:
            values, tokens = self._queried(logits, sequences)
            return tokens[:, 0], values[:, 0] if with_scores else 0.0
        self._processors.apply(logits, sequences)
        if options.do_sample:
            untempered = None
            if options.with_confidence:
                untempered = (logits.tensor() * options.temperature).log_softmax(1).cpu().numpy()
            if with_scores:
                logits.log_softmax()
            no_totals = np.zeros((len(sequences.lengths), 1), np.float32)
            values, picks = logits.draw(no_totals, sequences.uniforms(1))
            if untempered is not None:
                values = untempered.take(starts[:, None] + picks)
            return picks[:, 0], values[:, 0] if with_scores else 0.0
        tokens = logits.argmax()
        if not with_scores:
            return tokens, 0.0
        logits.log_softmax()
        return tokens, logits.take(starts + tokens)

    def candidates(
        self, logits: Logits, sequences: Sequences, rows: Array, totals: Array
    ) -> tuple[Array, Array, Array]:
        """[prompts, candidates] each: the summed score, the row that it continues, and the token.

        `rows` and `totals` are [prompts, beams]. A new prompt's beams all have one row.
        """
        options, count = self._options, self._options.candidates
        if not options.reads_whole_rows:
            best = self._queried(logits, sequences)
            return self._best(best[0][rows], best[1][rows], rows, totals)

        logits.log_softmax()
        if rows.size > len(sequences.lengths):
            logits, sequences = logits.rows(rows.ravel()), sequences.rows(rows.ravel())
        self._processors.apply(logits, sequences)
        if options.with_confidence:
            self.allowed_mass = np.empty(rows.max() + 1, np.float32)
            self.allowed_mass[rows.ravel()] = logits.log_sum_exp()
        if options.do_sample:
            return self._drawn(logits, sequences, rows, totals)
        values, tokens = (each.reshape(*rows.shape, -1) for each in logits.top_k(count))
        return self._best(values, tokens, rows, totals)

    def _queried(self, logits: Logits, sequences: Sequences) -> tuple[Array, Array]:
        return logits.best(self._options.query, self._processors.edits(sequences, logits.width))

    def _best(
        self, values: Array, tokens: Array, rows: Array, totals: Array
    ) -> tuple[Array, Array, Array]:
        """From each beam's best, [prompts, beams, n]."""
        joint = (values + totals[:, :, None]).reshape(len(rows), -1)
        prompts, picks = (
            np.arange(len(rows))[:, None],
            best_first(joint)[:, : self._options.candidates],
        )
        beams, ranks = np.divmod(picks, values.shape[2])
        return joint[prompts, picks], rows[prompts, beams], tokens[prompts, beams, ranks]

    def _drawn(
        self, logits: Logits, sequences: Sequences, rows: Array, totals: Array
    ) -> tuple[Array, Array, Array]:
        count = min(self._options.candidates, rows.shape[1] * logits.width)
        prompts = np.arange(len(rows))[:, None]
        values, picks = logits.draw(totals, sequences.uniforms(count)[:: rows.shape[1]].copy())
        if self._options.sorts_sampled_beams:
            order = prompts, best_first(values)
            values, picks = values[order], picks[order]
        beams, tokens = np.divmod(picks, logits.width)
        return values, rows[prompts, beams], tokens


def best_first(values: Array) -> Array:
    """Each row's indices. The lower one wins a tie."""
    return np.argsort(-values, axis=1, kind="stable")
