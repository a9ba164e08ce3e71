"""What people do to a model and its tokenizer while they are reduced."""

import copy

import peft
import pytest
import torch
import transformers

from accel_pipelines import UnsupportedError
from accel_pipelines.vocabulary import (
    recreate_vocab,
    reduce_train_vocab,
    reduce_train_vocab_and_context,
)

TEXTS = ["far blue horse"]


@pytest.fixture
def gpt2(head_of):
    folder = head_of("text-generation", "gpt2")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    return model, transformers.AutoTokenizer.from_pretrained(folder)


def loss_of(model, tokenizer, text=TEXTS[0]):
    tokens = tokenizer(text, return_tensors="pt").input_ids
    return model(tokens, labels=tokens).loss


def test_an_optimizer_that_was_not_passed_goes_on_working(gpt2):
    optimizer = torch.optim.AdamW(gpt2[0].parameters(), fused=True)
    table = gpt2[0].get_input_embeddings().weight

    def step():
        assert all(each.shape in ((), table.shape) for each in optimizer.state[table].values())
        before = table.clone()
        loss_of(*gpt2).backward()
        optimizer.step()
        assert not table.equal(before)

    step()
    with reduce_train_vocab(*gpt2, TEXTS):
        step()
    step()


@pytest.mark.parametrize("resized", [True, False])
def test_tokens_added_in_the_block_stay(gpt2, resized):
    model, tokenizer = gpt2
    size, first = len(tokenizer), model.get_input_embeddings().weight.clone()
    with pytest.raises(KeyError), reduce_train_vocab(model, tokenizer, TEXTS):
        tokenizer.add_special_tokens({"pad_token": "[NEW]", "sep_token": "!"})
        if resized:
            model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
            model.config.pad_token_id = tokenizer.pad_token_id
            model.get_input_embeddings().weight.data[-1] = 7
        raise KeyError
    table = model.get_input_embeddings().weight
    assert tokenizer("[NEW]").input_ids[-1] == tokenizer.pad_token_id == size
    assert tokenizer.decode(tokenizer("far!!").input_ids, skip_special_tokens=True) == "far"
    assert table[:size].equal(first[:size])
    if resized:
        assert (table[size] == 7).all() and model.config.pad_token_id == size
        assert loss_of(model, tokenizer, "far[NEW]").isfinite()


def test_an_adapter_on_the_embeddings_can_be_recovered_from(gpt2):
    model, tokenizer = gpt2
    before = loss_of(model, tokenizer)
    with pytest.raises(UnsupportedError) as caught, reduce_train_vocab(model, tokenizer, TEXTS):
        adapted = peft.get_peft_model(model, peft.LoraConfig(target_modules=["wte"]))
    adapted.unload()
    recreate_vocab(model, tokenizer, *caught.value.context)
    assert loss_of(model, tokenizer) == before


def test_copies_are_restored_apart(gpt2):
    before = loss_of(*gpt2)
    context = reduce_train_vocab_and_context(*gpt2, TEXTS)
    other = copy.deepcopy(gpt2)
    other[0].get_input_embeddings().weight.data *= 2
    recreate_vocab(*gpt2, *context)
    recreate_vocab(*other, *context)
    assert loss_of(*gpt2) == before != loss_of(*other)


def test_a_further_table_or_a_flat_optimizer_is_refused(gpt2):
    model, tokenizer = gpt2
    with pytest.raises(UnsupportedError, match="LBFGS"):
        optimizer = torch.optim.LBFGS(model.parameters())
        reduce_train_vocab_and_context(model, tokenizer, TEXTS, optimizer=optimizer)
    model.further = torch.nn.Linear(model.config.vocab_size, 2)
    with pytest.raises(UnsupportedError, match="further"):
        reduce_train_vocab_and_context(model, tokenizer, TEXTS)


def test_the_tokenizers_presets_stay(gpt2, tmp_path):
    model, tokenizer = gpt2
    last = tokenizer.tokenize(" zebra")
    tokenizer.backend_tokenizer.enable_truncation(5, stride=1)
    tokenizer.backend_tokenizer.enable_padding(length=5, pad_id=tokenizer.eos_token_id)

    def presets():
        backend = tokenizer.backend_tokenizer
        pads_with_the_end = backend.padding["pad_id"] == tokenizer.eos_token_id
        return backend.truncation, backend.padding | {"pad_id": pads_with_the_end}

    before = presets()
    saved = reduce_train_vocab_and_context(model, tokenizer, [TEXTS[0] * 3 + " zebra"])
    assert presets() == before
    assert set(last) <= tokenizer.get_vocab().keys()
    recreate_vocab(model, tokenizer, *saved)
    assert presets() == before
