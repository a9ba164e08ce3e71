"""Which sound of a recording is heard: its channels' mix, or each channel alone."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.common.recordings import Recording, UnreadableRecording
from accel_pipelines.common.wording import Option
from accel_pipelines.speech.audio.silero import FRAME
from accel_pipelines.speech.audio.voicing import BLOCK, ECHO, with_echo
from accel_pipelines.speech.audio.windows import RATE, SILENT, levels_of

_CHOICES = _AUTO, MIX, _EACH = "auto", "mix", "each"
_PIECE = 8 * FRAME  # samples that are mixed with one sign
_CANCELS, _SAME_VOICE = -0.7, 0.85  # correlations, of samples and of levels
# A channel is heard alone where it is so many times as loud. It must be, in that share of its
# loud frames.
_APART, _OFTEN, _LOUD = 5.0, 0.05, 0.1
_BESIDE_THE_CENTRE = 0.15  # In surround sound, the centre has the dialogue.


class Track(NamedTuple):
    channel: int | None = None  # from 0, or None for a mix
    crosstalk: float = 0.0  # the share of the other channel's sound in it
    mix: Callable[[Array], Array] | None = None  # in the place of FFmpeg's


def check_choice(choice: str | int) -> None:
    if choice not in _CHOICES and not (str(choice).isdecimal() and int(choice) > 0):
        raise ValueError(
            f"{Option.CHANNELS} is {', '.join(_CHOICES)} or a number from 1, not {choice!r}."
        )


def tracks_of(file: Path, choice: str | int) -> list[Track]:
    with Recording(file, RATE) as recording:
        count = len(names := recording.channel_names)
        if choice not in _CHOICES and int(choice) > count:
            raise UnreadableRecording(f"{file} has no channel {choice}, but only {count}.")
        if choice == _AUTO and count > 2 and "FC" in names:
            weights = np.where(np.array(names) == "FC", 1, _BESIDE_THE_CENTRE).astype(np.float32)
            return [Track(mix=lambda block: weights @ block)]
        if count == 1 or choice == MIX or (choice == _AUTO and count > 2):
            return [Track()]
        if choice not in _CHOICES:
            return [Track(int(choice) - 1)]
        if count > 2:
            return [Track(at) for at in range(count)]
        levels, cancels = [], False
        for block in _blocks(recording.samples(apart=True)):
            levels.append([levels_of(each, FRAME) for each in block])
            cancels = cancels or bool((_signs(block) < 0).any())
    left, right = np.concatenate(levels, axis=1)
    are_heard = min(left.max(initial=0), right.max(initial=0)) > SILENT
    differ = are_heard and (_is_heard_alone(left, right) or _is_heard_alone(right, left))
    if choice == _EACH or (differ and not _are_one_voice(left, right)):
        return [Track(0, _crosstalk(left, right)), Track(1, _crosstalk(right, left))]
    if differ:  # One is late, so a mix would say it twice.
        return [Track(int(right.sum() > left.sum()))]
    return [Track(mix=_in_phase if cancels else None)]


def _loud(levels: Array) -> Array:
    return levels > max(_LOUD * float(np.quantile(levels, 0.99)), SILENT)


def _is_heard_alone(own: Array, other: Array) -> bool:
    loud = _loud(own)
    return bool((own[loud] > _APART * other[loud]).sum() > _OFTEN * loud.sum())


def _are_one_voice(left: Array, right: Array) -> bool:
    left, right = left - left.mean(), right - right.mean()
    products = np.correlate(np.pad(left, ECHO), right, "valid")
    return bool(products.max() > _SAME_VOICE * np.linalg.norm(left) * np.linalg.norm(right))


def _crosstalk(own: Array, other: Array) -> float:
    if not len(own):
        return 0.0
    loud = _loud(other := with_echo(other))
    shares = own[loud] / other[loud]
    alone = shares[shares < 1 / _APART]
    is_often = len(alone) > len(shares) / 2  # Otherwise those are only its own voice's pauses.
    return float(np.quantile(alone, 0.75)) if is_often else 0.0


def _signs(block: Array) -> Array:
    """For each sample, -1 where the two channels cancel."""
    left, right = np.pad(block, ((0, 0), (0, -block.shape[1] % _PIECE))).reshape(2, -1, _PIECE)
    left, right = (each - each.mean(1, keepdims=True) for each in (left, right))
    norms = np.linalg.norm(left, axis=1) * np.linalg.norm(right, axis=1)
    signs = np.where((left * right).sum(1) < _CANCELS * norms, np.float32(-1), np.float32(1))
    return signs.repeat(_PIECE)[: block.shape[1]]


def _in_phase(block: Array) -> Array:
    return (block[0] + _signs(block) * block[1]) / 2


def sound_of(recording: Recording, track: Track) -> Iterator[Array]:
    """Blocks of [channels, samples]: the track's own, and then one that leaks into it."""
    is_apart = track.channel is not None or track.mix is not None
    for block in _blocks(recording.samples(fill_gaps=True, apart=is_apart)):
        if track.channel is not None:
            yield block[[track.channel, 1 - track.channel] if track.crosstalk else [track.channel]]
        else:
            yield track.mix(block)[None] if track.mix else block


def _blocks(pieces: Iterable[Array]) -> Iterator[Array]:
    held: list[Array] = []
    count = 0
    for piece in pieces:
        held.append(np.atleast_2d(piece))
        count += piece.shape[-1]
        while count >= BLOCK:
            whole, count = np.concatenate(held, axis=1), count - BLOCK
            yield np.nan_to_num(whole[:, :BLOCK], posinf=0.0, neginf=0.0)
            held = [whole[:, BLOCK:]]
    if count:
        yield np.nan_to_num(np.concatenate(held, axis=1), posinf=0.0, neginf=0.0)
