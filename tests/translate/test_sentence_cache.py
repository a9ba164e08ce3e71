"""Typed requests are stored under the keys, and in the form, that the releases used."""

from contextlib import closing

import pytest

from accel_pipelines.memory.lookup import opened_memory
from accel_pipelines.providers.named import OneModel
from accel_pipelines.translate.batching.sentence_cache import (
    SentenceCache,
    StoredOutputs,
    temporary_database,
)
from accel_pipelines.translate.glossary import Glossary
from accel_pipelines.translate.interfaces import LanguageChoice, TextOptions
from accel_pipelines.translate.model import Output, QualitySignals, Query
from accel_pipelines.translate.tasks import Request
from accel_pipelines.translate.translator import Translator
from tests.fake import FakeModel

pytestmark = pytest.mark.version_independent
CAT, WITH_TERMS = Query("A cat."), Query("A cat.", (("cat", "Kater"),), True)
# With the key and the output's text, as 862b3c9 spelt them.
CASES = [
    (Request("", "translate", CAT), Output("Katze"), "A cat.", "Katze"),
    (
        Request("en to de", "translate", WITH_TERMS),
        Output("Kater"),
        "en to de\x1eA cat.\x1fcat\x1fKater\x1f!",
        "Kater",
    ),
    (Request("", "score", CAT, "Katze"), QualitySignals(0.5), "A cat.\x1dKatze", '[0.5, null, ""]'),
    (Request("", "align", CAT, "Katze"), [[1, 998]], "A cat.\x1d\x1cKatze", "[[1, 998]]"),
    (Request("", "align", CAT, "Kater"), [], "A cat.\x1d\x1cKater", "null"),
]


@pytest.mark.parametrize(("request_", "answer", "key", "text"), CASES)
def test_an_answer_is_stored_as_before_and_comes_back_typed(request_, answer, key, text):
    with closing(temporary_database()) as database:
        cache = SentenceCache(StoredOutputs(database))
        assert cache.known([request_]) == {}
        cache.add([request_], [answer])
        assert StoredOutputs(database).get(key) == Output(text)
        found = cache.known([request_])[request_]
    assert found == answer and type(found) is type(answer)


@pytest.mark.parametrize("has_memory", [False, True])
def test_models_that_share_a_database_get_only_their_own_answers(has_memory, tmp_path):
    """As a recording's languages do, and the runs of a transcription that is resumed."""
    file = tmp_path / "memory.sqlite" if has_memory else None
    with closing(temporary_database()) as database, opened_memory(file) as memory:
        for target in "de", "fr":
            languages, options = LanguageChoice("en", [target]), TextOptions({None: Glossary({})})
            translator = Translator(OneModel(FakeModel()), languages, options).using(memory)
            work = [(translator.translate("The cat sleeps.", target, {}), 1, 1)]
            with (
                translator.cache(database) as cache,
                translator.run(work, cache=cache) as scheduler,
            ):
                list(scheduler.results())
            assert scheduler.translated == 1


def test_the_interface_needs_neither_torch_nor_transformers(run_python):
    code = """
        import sys
        import accel_pipelines.translate.batching.sentence_cache, accel_pipelines.translate.tasks
        print(sorted({"sqlite3", "torch", "transformers"} & {*sys.modules}))
    """
    assert run_python(code).strip() == "['sqlite3']"
