"""The twins of `rules` and `sampling` in torch, with no result that the host must wait for."""

import torch
from torch import Tensor

from accel_pipelines.common.compat import BAD_WORDS_SEE_START_TOKEN
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.search.logits_processors import words_by_length


class DeviceLogitsProcessors:
    def __init__(self, options: SearchOptions, device: torch.device) -> None:
        def tensor(tokens: object) -> Tensor:
            return torch.tensor(tokens, dtype=torch.int64, device=device)

        self._options = options
        self._bad_words = list(map(tensor, words_by_length(options.bad_words_ids)))
        self._ends, self._suppressed = tensor(options.eos_token_id), tensor(options.suppress_tokens)
        self._forced = {
            length: tensor(forced)
            for length in (1, options.max_length - 1)
            if (forced := options.forced_at(length))
        }

    def apply(self, sequences: Tensor, scores: Tensor) -> Tensor:
        options, length = self._options, sequences.shape[1]
        if (penalty := options.repetition_penalty) != 1.0:
            seen = scores.gather(1, sequences)
            scores.scatter_(1, sequences, torch.where(seen < 0, seen * penalty, seen / penalty))
        if 0 < options.no_repeat_ngram_size <= length:
            _ban(sequences, scores, sequences.unfold(1, options.no_repeat_ngram_size, 1))
        for words in self._bad_words:
            if words.shape[1] <= length + BAD_WORDS_SEE_START_TOKEN:
                _ban(sequences, scores, words.expand(len(scores), -1, -1))
        if length < options.min_length:
            scores.index_fill_(1, self._ends, -torch.inf)
        if length in self._forced:
            scores.fill_(-torch.inf).index_fill_(1, self._forced[length], 0.0)
        scores.index_fill_(1, self._suppressed, -torch.inf)
        if options.do_sample:
            scores = _narrowed(scores / options.temperature, options)
        if options.renormalize_logits:
            scores = scores.log_softmax(1).masked_fill_(scores == -torch.inf, -torch.inf)
        return scores


def _ban(sequences: Tensor, scores: Tensor, phrases: Tensor) -> None:
    """Ban the last token of each phrase, [rows, count, n], whose other tokens end the row."""
    tails = sequences[:, None, sequences.shape[1] - phrases.shape[2] + 1 :]
    matches = (phrases[:, :, :-1] == tails).all(dim=2)
    bans = scores.new_zeros(matches.shape).masked_fill_(matches, -torch.inf)
    scores.scatter_add_(1, phrases[:, :, -1], bans)


def _narrowed(scores: Tensor, options: SearchOptions) -> Tensor:
    fewest = options.fewest_to_sample
    if options.top_k and (kept := max(options.top_k, fewest)) < scores.shape[1]:
        scores.masked_fill_(scores < scores.topk(kept).values[:, -1:], -torch.inf)
    if options.top_p < 1.0:
        rising, order = scores.sort(stable=True)
        in_tail = rising.softmax(1, torch.float64).cumsum(1) <= 1.0 - options.top_p
        in_tail[:, -fewest:].fill_(False)
        scores.masked_fill_(in_tail.scatter(1, order, in_tail), -torch.inf)
    return scores


def drawn(scores: Tensor, chances: Tensor) -> tuple[Tensor, Tensor]:
    """(values, indices) without replacement, one for each of a row's uniform `chances`."""
    values, picks = [], []
    for chance in chances.unbind(1):
        mass = scores.softmax(1, torch.float64).cumsum(1)
        pick = torch.searchsorted(mass, chance[:, None] * mass[:, -1:], right=True)
        picks.append(pick.clamp(max=scores.shape[1] - 1))
        values.append(scores.gather(1, picks[-1]))
        scores = scores.scatter(1, picks[-1], -torch.inf)
    return torch.cat(values, dim=1), torch.cat(picks, dim=1)
