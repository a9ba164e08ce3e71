"""The states' bookkeeping, with a sequence's own tokens standing in for its state."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

from accel_pipelines.engine.recurrent_states import RecurrentStates

pytestmark = pytest.mark.version_independent


def read(held, ids, tokens):
    """What each entry has seen, as a kernel would run them."""
    seen = []
    for (before, after), token in zip(ids.T.tolist(), tokens, strict=True):
        held[after] = (*held[before], token)
        seen.append(held[after])
    return seen


@pytest.mark.parametrize("seed", range(30))
def test_each_entry_continues_its_own_sequence_and_no_state_is_lost(seed):
    choose, held, sequences, saved = random.Random(seed), {0: ()}, [], 0
    states = RecurrentStates(SimpleNamespace(runtime=None, state_shape=(1, 1)))
    prefixes = [[choose.randrange(3) for _ in range(30)] for _ in range(6)]
    for _ in range(40):
        prompts = [
            np.array(
                choose.choice(prefixes)[: choose.choice([0, 9, 30])] + [7] * choose.randrange(3),
                int,
            )
            for _ in range(choose.randrange(4))
        ]
        for index, tokens in enumerate(prompts):
            cached, count = choose.choice([0, len(tokens)]), choose.randint(1, 2)
            ids = states.add(tokens, cached, prompts[index + 1 :], count)
            known = len(tokens) - ids.shape[1]
            expected = [tuple(tokens[: at + 1]) for at in range(known, len(tokens))]
            assert known <= cached and read(held, ids, tokens[known:]) == expected
            sequences, saved = sequences + [tuple(tokens)] * count, saved + known
        counts = np.array([choose.randint(1, 2) for _ in sequences], int)
        tokens, expected = [choose.randrange(100) for _ in range(counts.sum())], []
        for owner, token in zip(np.arange(len(counts)).repeat(counts), tokens, strict=True):
            sequences[owner] += (token,)
            expected.append(sequences[owner])
        assert read(held, states.step(counts), tokens) == expected
        parents = sorted(choose.choices(range(len(sequences)), k=min(len(sequences), 5)))
        states.select(np.array(parents, int))
        sequences = [sequences[each] for each in parents]
    states.select(np.empty(0, int))
    assert saved and np.count_nonzero(states._holders[1:]) <= 4 and len(held) <= 18
