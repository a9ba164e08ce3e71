"""The cache of packed weights."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from accel_pipelines import build_shortlist, pipeline
from accel_pipelines.cli.main import main
from accel_pipelines.common import cache_folder
from accel_pipelines.kernels.cpu import fused_stack
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.models.builder import build_model
from accel_pipelines.weights import packed_cache
from tests.speech import sounds
from tests.tiny import sentences

pytestmark = pytest.mark.version_independent
LIMIT = "ACCEL_PIPELINES_CACHE_GB"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCEL_PIPELINES_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def start(folder_of, monkeypatch):
    """Builds a pipeline. Returns (its answers, whether it packed), and keeps it as `pipe`."""
    calls, pack = [], fused_stack.pack
    monkeypatch.setattr(fused_stack, "pack", lambda *args: calls.append(1) or pack(*args))

    def start(model="marian", **options):
        calls.clear()
        folder = model if isinstance(model, Path) else folder_of(model)
        start.pipe = pipeline("text2text-generation", folder, **{"precision": "int8"} | options)
        return start.pipe(sentences(5), return_scores=True, max_new_tokens=8), bool(calls)

    return start


def files_in(cache):
    return [file for file in cache.rglob("*") if file.is_file() and file.name != "lock"]


@pytest.mark.parametrize("family", ["marian", "flan"])
def test_a_second_start_maps_what_the_first_packed(family, start, cache):
    answers, packed = start(family)
    assert packed and start(family) == (answers, False)
    [file] = cache.rglob("*.packed")
    assert start.pipe.acceleration.notes == ()
    if Path("/proc/self/maps").exists():
        assert str(file) in Path("/proc/self/maps").read_text()
    assert start(family, precision="float32")[1] and len(list(cache.rglob("*.packed"))) == 1


def test_a_long_packing_is_announced(start, caplog, monkeypatch):
    start("flan")
    assert "is packing" not in caplog.text
    monkeypatch.setattr("accel_pipelines.dropin.accelerators.engine._WEIGHTS_THAT_TAKE_LONG", 1000)
    assert [start()[1], start()[1]] == [True, False]
    assert caplog.text.count("is packing") == 1


def test_int4_has_an_entry_of_its_own(start):
    in_int8, _ = start()
    answers, packed = start(precision="int4")
    assert packed and answers != in_int8 and start(precision="int4") == (answers, False)
    assert start.pipe.acceleration.precision == "int4"
    assert start() == (in_int8, False)


def test_whispers_modules_are_cached_too(whisper_of, monkeypatch):
    def transcribe():
        pipe = pipeline("automatic-speech-recognition", whisper_of("turbo"), precision="int8")
        return pipe(sounds(2), max_new_tokens=6)

    first = transcribe()
    monkeypatch.setattr(fused_stack, "pack", None)
    assert transcribe() == first


def test_all_that_affects_the_weights_is_in_the_key(start, folder_of, tmp_path, monkeypatch):
    folder = shutil.copytree(folder_of("marian"), tmp_path / "model")
    weights, config = folder / "model.safetensors", folder / "config.json"
    seen = [start(folder)[0]]

    def assert_packs_anew(**options):
        answers, packed = start(folder, **options)
        assert packed and answers not in seen
        assert start(folder, **options) == (answers, False)
        seen.append(answers)

    for size in 3, 6:
        assert_packs_anew(shortlist=build_shortlist(start.pipe.tokenizer, sentences(40), size))
    for change in (
        {"activation_function": "relu"},
        {"decoder_attention_heads": 2},
        {"dtype": "bfloat16"},
    ):
        config.write_text(json.dumps(json.loads(config.read_text()) | change))
        assert_packs_anew()
    tensors, times = {n: x.clone() for n, x in load_file(weights).items()}, weights.stat()
    tensors["model.decoder.layers.0.fc1.weight"] *= 2
    save_file(tensors, weights, {"format": "pt"})
    os.utime(weights, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert weights.stat().st_size == times.st_size
    assert_packs_anew()
    monkeypatch.setattr(packed_cache, "_LAYOUT", "another CPU's, or other code's")
    assert start(folder) == (seen[-1], True)


def test_only_the_hubs_files_are_known_by_their_names(tmp_path):
    for name, alike in ("model.safetensors", False), ("ab" * 32, True):
        stamps = set()
        for copy in "ab":
            (file := tmp_path / copy / "blobs" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(copy)
            os.utime(file, (1, 1))
            stamps.add(cache_folder.stamp_of(file))
        assert (len(stamps) == 1) == alike


@pytest.mark.parametrize("damage", ["empty", "cut", "header", "weights", "objects"])
def test_a_damaged_entry_is_packed_again(damage, start, cache):
    answers, _ = start()
    [file] = cache.rglob("*.packed")
    whole, status = file.read_bytes(), file.stat()
    file.write_bytes(
        {
            "empty": b"",
            "cut": whole[:-64],
            "header": b"\xff" * 50 + whole[50:],
            "weights": whole[:5000] + bytes(500) + whole[5500:],
            "objects": whole[:-9] + bytes(9),
        }[damage]
    )
    if damage == "objects":  # They are checked even if the file seems untouched.
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert [start(), start()] == [(answers, True), (answers, False)]


def test_a_moved_cache_is_used(start, cache, tmp_path, monkeypatch):
    answers, _ = start()
    shutil.copytree(cache, tmp_path / "moved", copy_function=shutil.copy)
    shutil.rmtree(cache)
    monkeypatch.setenv("ACCEL_PIPELINES_CACHE", str(tmp_path / "moved"))
    assert start() == (answers, False) and not cache.exists()


def test_a_failed_write_leaves_nothing_and_says_so(start, cache, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        answers, _ = start()
    assert "not cached" in start.pipe.acceleration.notes[0] and not files_in(cache)
    (cache / "weights" / "killed.packed.unfinished").write_bytes(b"half")
    assert start() == (answers, True)
    assert [file.suffix for file in files_in(cache)] == [".packed"]


def test_a_folder_that_cannot_be_made_costs_only_time(start, cache):
    cache.touch()
    assert start()[1] and "not cached" in start.pipe.acceleration.notes[0]


def test_the_limit_drops_the_least_recently_used(start, cache, monkeypatch):
    for family in "marian", "pegasus", "mbart":
        start(family)
    sizes = [entry.size for entry in cache_folder.entries()]
    cache_folder.clear()
    monkeypatch.setenv(LIMIT, str((sum(sizes) - 1) / 1e9))
    order = "marian", "pegasus", "marian", "mbart", "marian", "pegasus"
    assert [start(family)[1] for family in order] == [True, True, False, True, False, True]
    assert sum(file.stat().st_size for file in files_in(cache)) < sum(sizes)
    monkeypatch.setenv(LIMIT, "0.00001")
    assert start("t5")[1] and LIMIT in start.pipe.acceleration.notes[0]
    assert len(cache_folder.entries()) == 2


def test_it_can_be_turned_off(start, cache, monkeypatch):
    monkeypatch.setenv(LIMIT, "0")
    assert start()[1] and start()[1] and start.pipe._checkpoint.digest()
    assert not cache.exists() and start.pipe.acceleration.notes == ()
    for wrong in "lots", "-1", "nan":
        monkeypatch.setenv(LIMIT, wrong)
        with pytest.raises(ValueError, match=f"{LIMIT} must be a number"):
            start(precision="float32")


def test_starts_side_by_side_pack_once(folder_of, monkeypatch):
    stored = pipeline("text2text-generation", folder_of("t5"))._checkpoint.stored
    build = partial(build_model, stored, CpuKernels("int8"))
    writes, write = [], packed_cache._write
    monkeypatch.setattr(packed_cache, "_write", lambda *args: writes.append(1) or write(*args))
    with ThreadPoolExecutor(4) as pool:
        built = list(pool.map(lambda _: packed_cache.through_cache("key", "t5", build), range(4)))
    assert len(writes) == 1 and [notes for _, notes in built] == [()] * 4


def test_the_command_lists_and_clears(start, cache, folder_of, capsys):
    answers, _ = start()
    start()
    (cache / "weights" / "mine.txt").touch()
    assert main(["cache", "--json"]) == 0
    [entry] = json.loads(capsys.readouterr().out)["entries"]
    assert (entry["model"], entry["bytes"]) == (folder_of("marian"), os.path.getsize(entry["file"]))
    assert main(["cache", "list"]) == 0 and folder_of("marian") in capsys.readouterr().out
    assert main(["cache", "clear"]) == 0
    assert [file.name for file in files_in(cache)] == ["mine.txt"]
    assert start.pipe(sentences(5), return_scores=True, max_new_tokens=8) == answers
