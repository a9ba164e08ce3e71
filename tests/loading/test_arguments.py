"""`pipeline`'s arguments mean the same for every task."""

import pytest
import torch
import transformers

from accel_pipelines import pipeline
from accel_pipelines.dropin.loading.arguments import PipelineArguments


@pytest.mark.parametrize("task", ["question-answering", "text-classification", "summarization"])
def test_a_named_config_is_read_with_the_hubs_arguments(task, folder_of, head_of, monkeypatch):
    folder = folder_of("t5") if task == "summarization" else head_of(task, "bert")
    read, readings = transformers.AutoConfig.from_pretrained, []

    def recorded(name, **keywords):
        if name == "private/config":
            readings.append(keywords)
        return read(folder, **keywords)

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", recorded)
    hub = {"token": "secret", "revision": "v2"}
    pipeline(task, folder, config="private/config", accelerator="none", **hub)
    assert readings
    assert all(hub.items() <= keywords.items() for keywords in readings)


def test_each_spelling_has_one_place_and_the_callers_mapping_is_kept():
    model_kwargs = {"torch_dtype": "bfloat16", "cache_dir": "here", "revision": "old"}
    arguments = PipelineArguments.parse(
        "summarization", "name", use_auth_token="secret", revision="new", local_files_only=True,
        model_kwargs=model_kwargs, num_beams=2,
    )  # fmt: skip
    assert arguments.from_pretrained() == {
        "dtype": torch.bfloat16, "cache_dir": "here", "revision": "new", "token": "secret",
        "local_files_only": True,
    }  # fmt: skip
    assert arguments.options == {"num_beams": 2}
    assert len(model_kwargs) == 3
    assert PipelineArguments.parse(None, **arguments.for_transformers()) == arguments
