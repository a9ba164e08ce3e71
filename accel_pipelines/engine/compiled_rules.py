"""Search's options, as the compiled decoding loop takes them."""

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.kernels.cpu.decoding.tables import SearchRules
from accel_pipelines.models.spec import ModelSpec


def are_compiled(options: SearchOptions) -> bool:
    """The others draw samples, call into Python, or are Whisper's."""
    stops = options.stop_strings
    calls_python = options.streamer is not None or (stops and stops.last_tokens is None)
    return not (options.reads_whole_rows or calls_python or options.rows > options.num_beams)


def rules_of(options: SearchOptions, spec: ModelSpec) -> SearchRules:
    def tokens(*own: object) -> Array:
        return np.array(own, np.int64)

    lengths = list(dict.fromkeys(len(phrase) for phrase, _ in options.sequence_bias))
    biased = sorted(options.sequence_bias, key=lambda each: lengths.index(len(each[0])))
    phrases = [*biased, *((word, -np.inf) for word in options.bad_words_ids if word)]
    longest = max((len(phrase) for phrase, _ in phrases), default=1)
    padded = ([-1] * (longest - len(phrase)) + [*phrase] for phrase, _ in phrases)
    stops = options.stop_strings.last_tokens if options.stop_strings else None
    query, cap = options.query, 0.0 if options.argmax_only else float(spec.soft_cap)
    return SearchRules(
        query._replace(count=min(query.count, spec.decoder.vocabulary), soft_cap=cap),
        int(options.num_beams),
        int(options.candidates),
        float(options.length_penalty),
        options.early_stopping is True,
        bool(options.early_stopping == "never" and options.length_penalty > 0),
        tokens(*options.eos_token_id, *(() if stops is None else stops)),
        tokens(*options.eos_token_id),
        int(options.min_length),
        int(options.min_new_tokens),
        tokens(*options.suppress_tokens),
        tokens(*options.begin_suppress_tokens),
        tokens(*options.forced_eos_token_id),
        bool(options.forced_bos_token_id),
        tokens(*padded).reshape(-1, longest),
        np.array([bias for _, bias in phrases], np.float64),
        bool(options.phrases_see_start_token),
        float(options.repetition_penalty),
        int(options.no_repeat_ngram_size),
        int(options.encoder_no_repeat_ngram_size),
        tokens(*spec.read_as).reshape(-1, 2),
    )
