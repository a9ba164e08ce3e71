"""Tiny Whispers of the real class, and speech from espeak-ng."""

import functools
import io
import json
import subprocess

import numpy as np
import torch
import transformers

from accel_pipelines.common.recordings import samples_of

ASR, WHISPER, RATE = "automatic-speech-recognition", "openai/whisper-tiny", 16_000
WINDOW_SECONDS = 4  # of the tiny ones
SHAPES = {
    "multilingual": {},
    "english": {},
    "turbo": {"num_mel_bins": 128, "decoder_layers": 1, "encoder_layers": 3},
}
SENTENCES = [
    "The weather is very nice today, and we are going to the park.",
    "Please call me back tomorrow morning.",
    "This is a test of the new computer system.",
    "My brother lives in a small house near the river.",
]


def build(kind, folder):
    sizes = {"d_model": 48, "encoder_layers": 2, "decoder_layers": 2, "init_std": 0.25}
    for side in "encoder", "decoder":
        sizes |= {f"{side}_attention_heads": 2, f"{side}_ffn_dim": 64}
    config = transformers.AutoConfig.from_pretrained(
        WHISPER, max_source_positions=50 * WINDOW_SECONDS, **sizes | SHAPES[kind]
    )
    torch.manual_seed(0)
    model = transformers.WhisperForConditionalGeneration(config)
    model.generation_config = own = transformers.GenerationConfig.from_pretrained(WHISPER)
    own.alignment_heads = [[0, 0], [0, 1]]
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight += torch.randn_like(weight) * 0.1 * name.endswith("bias")
        times = model.proj_out.weight[own.no_timestamps_token_id + 1 :]
        times[50 * WINDOW_SECONDS :] *= 0.1  # So that most times lie within a window.
        times *= 1.3
    if kind == "english":
        own.is_multilingual, own.forced_decoder_ids = False, [[1, own.no_timestamps_token_id]]
        del own.lang_to_id, own.task_to_id
    model.save_pretrained(folder)
    file = folder / "generation_config.json"  # 4.57 reads a newer one in another way.
    file.write_text(json.dumps(json.loads(file.read_text()) | {"transformers_version": "4.31.0"}))
    transformers.AutoTokenizer.from_pretrained(WHISPER).save_pretrained(folder)
    extractor = transformers.WhisperFeatureExtractor(
        config.num_mel_bins, chunk_length=WINDOW_SECONDS
    )
    extractor.save_pretrained(folder)


def sounds(*seconds):
    """Each unlike the others."""
    choose = np.random.default_rng(0)
    times = [np.arange(int(each * RATE)) / RATE for each in seconds]
    waves = [
        np.sin(t * choose.uniform(900, 9000) + 700 * np.sin(t * choose.uniform(1, 5)))
        for t in times
    ]
    return [(0.3 * each + choose.normal(0, 0.01, len(each))).astype(np.float32) for each in waves]


@functools.cache
def spoken(text, voice="en-us"):
    command = ["espeak-ng", "-v", voice, "-s", "150", "--stdout", text]
    return samples_of(subprocess.run(command, capture_output=True, check=True).stdout, RATE)


def encoded(samples, container="wav", codec="pcm_s16le", delay=0.0, video=False, **options):
    """A file's bytes, in stereo at 48 kHz. The sound starts after `delay` seconds."""
    import av

    with av.open(file := io.BytesIO(), "w", container, options=options) as output:
        pictures = output.add_stream("mpeg4", 1, width=32, height=32) if video else None
        sound = None if samples is None else output.add_stream(codec, 48_000, layout="stereo")
        if pictures:
            output.mux(pictures.encode(av.VideoFrame(32, 32, "yuv420p")) + pictures.encode())
        if sound:
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = RATE, round(delay * RATE)
            output.mux(sound.encode(frame) + sound.encode())
    return file.getvalue()
