"""A remote model on the real llama-server, with SmolLM2-135M."""

import json
import os
import socket
import subprocess
from contextlib import suppress

import gguf
import pytest
import transformers
import urllib3

from accel_pipelines import translate_texts
from accel_pipelines.translate.model import Query
from accel_pipelines.translate.on_endpoint.connection import KEY_VARIABLE
from accel_pipelines.translate.on_endpoint.remote_model import RemoteModel
from tests.prompted import SMOL
from tests.steps import until

pytestmark = pytest.mark.llama_server
KEY, PROMPT = "a-key", "Translate into French: {text}"


def converted(file):
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype="float32")
    config, tokenizer = model.config, transformers.AutoTokenizer.from_pretrained(SMOL)
    ids, writer = range(len(tokenizer)), gguf.GGUFWriter(file, "llama")
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    for name, value in {
        "block_count": config.num_hidden_layers, "context_length": 8192,
        "embedding_length": config.hidden_size, "feed_forward_length": config.intermediate_size,
        "head_count": config.num_attention_heads, "head_count_kv": config.num_key_value_heads,
        "layer_norm_rms_eps": config.rms_norm_eps, "tokenizer_model": "gpt2",
        "rope_freq_base": config.rope_parameters["rope_theta"], "tokenizer_pre": "smollm",
        "token_list": tokenizer.convert_ids_to_tokens(ids), "bos_token_id": 1, "eos_token_id": 2,
        "token_merges": list(map(" ".join, merges)), "chat_template": tokenizer.chat_template,
        "token_types": [3 if each in tokenizer.all_special_ids else 1 for each in range(20)]
        + [1] * (len(ids) - 20),
    }.items():  # fmt: skip
        getattr(writer, f"add_{name}")(value)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, and not halves.
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        writer.add_tensor(names.get_name(name, [".weight"]), weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    file = converted(tmp_path_factory.mktemp("model") / "small.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        "llama-server", "--offline", "--host", "127.0.0.1", "--port", port, "-m", file,
        "--api-key", KEY, "--ctx-size", 256, "--parallel", 1, "--threads", 1, "--no-cache-prompt",
    ]  # fmt: skip

    def is_up():
        assert server.poll() is None
        with suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("GET", f"{url}/health", retries=False).status == 200

    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(list(map(str, command)), env={"PATH": os.environ["PATH"]}) as server:
        try:
            until(is_up)
            yield url
        finally:
            server.kill()


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)


def test_replies_are_those_of_a_bare_request(url):
    def bare(text):
        messages = [{"role": "user", "content": PROMPT.format(text=text)}]
        body = {"messages": messages, "temperature": 0, "max_tokens": 5 * len(text.split()) + 10}
        headers = {"Authorization": f"Bearer {KEY}"}
        response = urllib3.request("POST", f"{url}/v1/chat/completions", json=body, headers=headers)
        [choice] = json.loads(response.data)["choices"]
        return choice["message"]["content"].strip(), choice["finish_reason"] == "length"

    texts = ["Good morning", "Thank you", "The house is small", "Write a long story"]
    model = RemoteModel(url, "small", {"prompt": PROMPT, "max_new_tokens": 1}).for_pair("en", "de")
    found = [each[:2] for each in model.translate(list(map(Query, texts)))]
    assert found == list(map(bare, texts)) and {cut for _, cut in found} == {True, False}


def test_a_text_past_its_context_is_flagged(url):
    flags, options = [], {"endpoint": url, "tgt_lang": "de", "prompt": PROMPT, "split": False}
    options["max_new_tokens"] = 1
    with pytest.warns(UserWarning, match="answers 400: .*context"):
        found = translate_texts("small", ["quiz " * 300], on_flag=flags.append, **options)
        assert [each.strip() for each in found] == [""]
    assert "empty" in [each["reason"] for each in flags]


def test_a_wrong_key_and_another_name(url, monkeypatch):
    with pytest.warns(UserWarning, match=r"come from .*small\.gguf, and not from large"):
        RemoteModel(url, "large", {"max_new_tokens": 1}).for_pair("en", "de").translate(
            [Query("Good day")]
        )
    monkeypatch.setenv(KEY_VARIABLE, "another")
    with pytest.raises(ValueError, match="answers 401, and refuses the key"):
        list(translate_texts("small", ["Good day"], endpoint=url, tgt_lang="de"))
