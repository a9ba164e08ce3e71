"""What a job shows while it runs."""

import threading
from types import SimpleNamespace

import pytest

from accel_pipelines import translate_file
from accel_pipelines.jobs import progress
from accel_pipelines.jobs.progress import Progress, int8_advice
from accel_pipelines.translate.model import Output, early_outputs
from tests.cipher import enciphered
from tests.fake import FakeModel, FakePair
from tests.jobs.test_languages_of_jobs import lines_of, write
from tests.steps import PATIENCE

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("here")]
ROWS = [f"Item {number} is here" for number in range(20)]


def test_it_moves_and_is_saved_within_a_batch(fake, monkeypatch):
    has_moved, reach, asked = threading.Event(), Progress.reach, []

    def translate(_, queries):
        asked.append(len(queries))
        outputs = [Output(enciphered(each.text)) for each in queries]
        if len(asked) == 1:
            for query, output in list(zip(queries, outputs, strict=True))[5:12]:
                early_outputs.get()(query, output)
            assert has_moved.wait(PATIENCE)
            raise KeyboardInterrupt
        return outputs

    monkeypatch.setattr(FakePair, "translate", translate)
    monkeypatch.setattr(
        Progress, "reach", lambda own, n: has_moved.set() if n == 7 else reach(own, n)
    )
    with pytest.raises(KeyboardInterrupt):
        translate_file(fake, write("a.txt", *ROWS), "b.txt")
    translate_file(fake, "a.txt", "b.txt")
    assert asked == [20, 13] and lines_of("b.txt") == list(map(enciphered, ROWS))


def log_of(seconds, monkeypatch, capsys, shown=True):
    """Of a job that does a row in each."""
    monkeypatch.setattr(progress, "time", clock := SimpleNamespace(monotonic=lambda: 0))
    own = Progress(seconds, 0, shown, "row", advice=lambda: "Try this.")
    for second in range(1, seconds + 1):
        clock.monotonic = second.__float__
        own.reach(second)
    return capsys.readouterr().err.splitlines()


def test_a_log_gets_a_line_now_and_then(monkeypatch, capsys):
    assert log_of(60, monkeypatch, capsys)[:2] == [
        "0 of 60 rows",
        "16 of 60 rows, 1.0 rows/s, 00:44 left",
    ]
    assert 100 < len(log_of(10 * 3600, monkeypatch, capsys)) < 200


def test_only_a_long_job_gives_advice_and_only_once(monkeypatch, capsys):
    assert log_of(600, monkeypatch, capsys).count("Try this.") == 1
    assert "Try this." not in log_of(200, monkeypatch, capsys)
    assert not log_of(600, monkeypatch, capsys, shown=False)


def test_int8_is_advised_only_for_float32_on_the_engine():
    def advice(**settings):
        return int8_advice([FakeModel(settings=settings).for_pair(None, None)])

    assert "precision='int8' would be" in advice(accelerator="torchscript", precision="float32")
    assert not advice(accelerator="torchscript", precision="int8")
    assert not advice(accelerator="onnxruntime", precision="float32")
