"""Small checkpoints for the tasks without seq2seq, with weights that tell inputs apart."""

import json

import numpy as np
import tokenizers
import torch
import transformers
from PIL import Image

from tests.tiny import sentences

ENCODERS = [
    "bert", "distilbert", "roberta", "camembert", "xlm-roberta", "electra", "bart", "modernbert",
    "mpnet", "deberta-v2",
]  # fmt: skip
# What DeBERTa-v3's and mDeBERTa's checkpoints set.
DEBERTA_V3 = {
    "relative_attention": True, "position_buckets": 256, "max_relative_positions": -1,
    "norm_rel_ebd": "layer_norm", "share_att_key": True, "pos_att_type": "p2c|c2p",
    "position_biased_input": False, "type_vocab_size": 0, "layer_norm_eps": 1e-7,
}  # fmt: skip
AUTO_CLASSES = {
    "text-classification": "AutoModelForSequenceClassification",
    "zero-shot-classification": "AutoModelForSequenceClassification",
    "token-classification": "AutoModelForTokenClassification",
    "question-answering": "AutoModelForQuestionAnswering",
    "fill-mask": "AutoModelForMaskedLM",
    "feature-extraction": "AutoModel",
    "image-classification": "AutoModelForImageClassification",
    "text-generation": "AutoModelForCausalLM",
}
POSITIONS = 64
_WITH_BYTES = ("roberta", "camembert", "xlm-roberta", "bart", "gpt2", "llama", "opt")


def images(count):
    generator = np.random.default_rng(0)
    return [
        Image.fromarray(generator.integers(256, size=(30 + n, 40, 3), dtype=np.uint8) // (n + 1))
        for n in range(count)
    ]


def _tokenizer(model_type, folder):
    if model_type in _WITH_BYTES:
        trained, special = tokenizers.ByteLevelBPETokenizer(), "<s> <pad> </s> <unk> <mask>"
        kind = "GPT2" if model_type in ("gpt2", "llama", "opt") else "Roberta"
        trained.train_from_iterator(
            sentences(300), 330, show_progress=False, special_tokens=special.split()
        )
        trained.save_model(str(folder))
    else:
        kind = "DistilBert" if model_type == "distilbert" else "Bert"
        letters = "abcdefghijklmnopqrstuvwxyz"
        pieces = sorted({word[:4] for word in " ".join(sentences(300)).split()})
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *".?,", *pieces]
        (folder / "vocab.txt").write_text("\n".join([*tokens, *(f"##{each}" for each in letters)]))
    options = {"tokenizer_class": f"{kind}Tokenizer", "model_max_length": POSITIONS}
    if model_type in ("modernbert", "mpnet", "fnet"):
        options["model_input_names"] = ["input_ids", *["attention_mask"] * (model_type != "fnet")]
    if kind == "GPT2":
        options |= {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(options))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return tokenizer


def _config(model_type, task, folder):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    labels = ["O", "B-X", "I-X"] if "token" in task else ["contradiction", "neutral", "entailment"]
    if task.endswith("classification"):
        sizes["id2label"] = dict(enumerate(labels))
        sizes["label2id"] = {label: index for index, label in enumerate(labels)}
    if model_type == "vit":
        processor = {"image_processor_type": "ViTImageProcessor", "size": 24}
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))
        return transformers.ViTConfig(**sizes, intermediate_size=40, image_size=24, patch_size=8)

    tokenizer = _tokenizer(model_type, folder)
    unused = 2 * (model_type in ("roberta", "camembert", "xlm-roberta", "mpnet"))
    sizes |= {"vocab_size": len(tokenizer), "max_position_embeddings": POSITIONS + unused}
    sizes |= {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("pad", "eos")}
    own = {
        "roberta": {"intermediate_size": 40, "type_vocab_size": 1},
        "distilbert": {"hidden_dim": 40},
        "electra": {"intermediate_size": 40, "embedding_size": 16},
        "modernbert": {"intermediate_size": 40, "local_attention": 8},
        "deberta-v2": {"intermediate_size": 40, **DEBERTA_V3, "position_buckets": 8},
        "gpt2": {"bos_token_id": 0},
        "opt": {"ffn_dim": 40, "word_embed_proj_dim": 32},
        "bart": {
            "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 40, "decoder_ffn_dim": 40,
            "decoder_attention_heads": 2,
        },
    }.get(model_type, {"intermediate_size": 40})  # fmt: skip
    return transformers.AutoConfig.for_model(model_type, **sizes, **own)


def build(task, model_type, folder):
    torch.manual_seed(0)
    auto_class = getattr(transformers, AUTO_CLASSES[task])
    model = auto_class.from_config(_config(model_type, task, folder))
    with torch.no_grad():
        for tensor in model.parameters():
            tensor.add_(0.15 * torch.randn_like(tensor))
    model.save_pretrained(folder)
