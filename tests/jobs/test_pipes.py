"""A job between two pipes answers each line as it comes."""

import json
import os
import select
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from accel_pipelines import BadRowError, translate_file
from accel_pipelines.parallel import prefetching
from accel_pipelines.translate.batching.executors import Models
from tests.cipher import enciphered
from tests.steps import PATIENCE

pytestmark = pytest.mark.version_independent


class Conversation:
    def __init__(self, pipe, stack, monkeypatch, **options):
        (job_in, ours_out), (self._in, job_out) = os.pipe(), os.pipe()
        monkeypatch.setattr(sys, "stdin", stack.enter_context(os.fdopen(job_in)))
        monkeypatch.setattr(sys, "stdout", stack.enter_context(os.fdopen(job_out, "w")))
        stack.callback(os.close, self._in)
        threads = stack.enter_context(ThreadPoolExecutor(1))
        self.out = stack.enter_context(os.fdopen(ours_out, "wb", 0))
        self.job = threads.submit(translate_file, pipe, "-", "-", progress=False, **options)

    def ask(self, text):
        self.out.write(text.encode())
        answer = b""
        while answer.count(b"\n") < text.count("\n"):
            assert select.select([self._in], [], [], PATIENCE)[0]
            answer += os.read(self._in, 2**16)
        return answer.decode()


@pytest.fixture
def converse(cipher, monkeypatch):
    with ExitStack() as stack:
        yield lambda **options: Conversation(cipher, stack, monkeypatch, **options)


@pytest.mark.parametrize("options", [{}, {"src_lang": "auto", "tgt_lang": "de"}])
@pytest.mark.parametrize("first", ["\n", "a\n", "It is a fine day.\r\n"])
def test_each_line_is_answered_before_the_next(first, options, converse):
    talk = converse(**options)
    assert talk.ask(first) in (first, enciphered(first))
    for line in "We are going home now.\n", "\n", "The weather is good. We like it.\r\n":
        assert talk.ask(line) == enciphered(line)
    talk.out.close()
    assert talk.job.result().rows == 4


def test_a_fence_holds_no_line_back_and_its_code_stays(converse):
    talk = converse()
    assert talk.ask("Type ``` to start.\n") and talk.ask("We go.\n") == "Jr tb.\n"
    for line in "```python\n", "import os\n", "print(os.name)\n", "```\n":
        assert talk.ask(line) == line
    assert talk.ask("import duties\n") == "vzcbeg qhgvrf\n"


def test_a_pipes_language_is_not_fixed_by_its_first_word(converse):
    talk = converse(src_lang="auto", tgt_lang="de")
    for line in "Hello.", "We are going home now.", "The weather is good.", "It is a fine day.":
        talk.ask(line + "\n")
    assert talk.ask("Hello.\n") == "Uryyb.\n"


def test_jsonl_is_answered_up_to_a_bad_row(converse):
    talk = converse(format="jsonl", columns="a")
    assert json.loads(talk.ask('{"a": "Go home."}\n')) == {"a": "Go home.", "a_de": "Tb ubzr."}
    talk.out.write(b"{\n")
    with pytest.raises(BadRowError, match="Line 2"):
        talk.job.result(PATIENCE)


def test_lines_that_come_fast_share_batches(converse, monkeypatch):
    batches, answers = [], Models.answers
    monkeypatch.setattr(Models, "answers", lambda *call: batches.append(call) or answers(*call))
    monkeypatch.setattr(prefetching, "_PAUSE", 1.0)  # for a busy machine
    text = "".join(f"We have {count} horses.\n" for count in range(500))
    assert converse().ask(text) == enciphered(text) and len(batches) < 5
