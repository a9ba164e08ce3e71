import pickle
import sys
import warnings

from accel_pipelines.dropin.loading.tokenizer import load_tokenizer
from accel_pipelines.jobs.workers.shipping import Shipper


def test_it_needs_no_sacremoses_and_asks_for_none(folder_of, monkeypatch):
    text, folder = "“river” \N{EN DASH} stone…", folder_of("marian")
    expected = load_tokenizer(folder, {})(text)
    monkeypatch.setitem(sys.modules, "sacremoses", None)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        tokenizer = load_tokenizer(folder, {})
        warnings.simplefilter("always")
        copy = pickle.loads(Shipper().pickled(tokenizer))
    assert [each for each in seen if "sacremoses" in str(each.message)] == []
    assert tokenizer(text) == copy(text) == expected
