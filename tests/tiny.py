"""Small checkpoints of the real classes, trained until outputs depend on the input."""

import io
import json
import random

import sentencepiece
import tokenizers
import torch
import transformers
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

WORDS = [
    "river", "stone", "light", "garden", "window", "quiet", "morning", "bread", "yellow", "horse",
    "cloud", "paper", "jump", "seven", "kind", "voice", "blue", "far", "zebra", "exit",
]  # fmt: skip
PREFIXES = {
    "translation_en_to_de": {"prefix": "river ", "max_length": 300, "early_stopping": True},
    "translation_en_to_fr": {"prefix": "stone ", "num_beams": 2},
    "summarization": {"prefix": "light ", "min_length": 6, "no_repeat_ngram_size": 2},
}
FAMILIES = ["t5", "flan", "mt5", "bart", "mbart", "mbart50", "marian", "m2m100", "nllb", "pegasus"]
T5_FAMILIES = ["t5", "flan", "mt5", "madlad"]
MADLAD_TAGS = [
    "<2en>",
    "<2de>",
    "<2zh>",
    "<2zh_Hant>",
    "<2fr>",
    "<2fr_CA>",
    "<2CA>",
    "<2translate>",
]


def sentences(count, seed=0, longest=9):
    generator = random.Random(seed)
    return [
        " ".join(generator.choices(WORDS, k=generator.randint(1, longest))) for _ in range(count)
    ]


def _write_pieces(path, kind="unigram", **ids):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences(300)), model_writer=model, model_type=kind, minloglevel=2,
        vocab_size=100, hard_vocab_limit=False, num_threads=1, **ids,
    )  # fmt: skip
    path.write_bytes(model.getvalue())
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [pieces.id_to_piece(index) for index in range(3, len(pieces))]


def _write_vocabulary(folder, tokens):
    (folder / "vocab.json").write_text(json.dumps({token: i for i, token in enumerate(tokens)}))


def _tokenizer(family, folder):
    options = {}
    if family in (*T5_FAMILIES, "pegasus"):
        ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1}
        tags = {"user_defined_symbols": MADLAD_TAGS} if family == "madlad" else {}
        _write_pieces(folder / "spiece.model", **ids, **tags)
        kind = "Pegasus" if family == "pegasus" else "T5"
    elif family == "bart":
        pairs = tokenizers.ByteLevelBPETokenizer()
        special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        pairs.train_from_iterator(sentences(300), 360, show_progress=False, special_tokens=special)
        pairs.save_model(str(folder))
        kind = "Bart"
    elif family.startswith("marian"):
        pieces = _write_pieces(folder / "source.spm")
        _write_pieces(folder / "target.spm")
        tags = [">>fra<<", ">>spa<<", ">>por<<"] if family == "marian_multi" else []
        _write_vocabulary(folder, ["</s>", "<unk>", *tags, *pieces, "<pad>"])
        kind, options = "Marian", {"source_lang": "en", "target_lang": "roa" if tags else "de"}
    else:
        algorithm = "unigram" if family.startswith("mbart") else "bpe"
        pieces = _write_pieces(folder / "sentencepiece.bpe.model", algorithm)
        kind = {"mbart": "MBart", "mbart50": "MBart50", "m2m100": "M2M100", "nllb": "Nllb"}[family]
        if family == "m2m100":
            _write_vocabulary(folder, ["<s>", "<pad>", "</s>", "<unk>", *pieces])
            codes = FAIRSEQ_LANGUAGE_CODES["m2m100"]  # All, in order, or their ids would differ.
            options["additional_special_tokens"] = [f"__{code}__" for code in codes]
        if family == "nllb":
            languages = ["eng_Latn", "deu_Latn", "fra_Latn", "ron_Latn", "zho_Hans", "zho_Hant"]
            options["additional_special_tokens"] = languages
    options["tokenizer_class"] = f"{kind}Tokenizer"
    (folder / "tokenizer_config.json").write_text(json.dumps(options))
    return transformers.AutoTokenizer.from_pretrained(folder)


def _config(family, tokenizer):
    vocabulary = max([*tokenizer.get_vocab().values(), *_language_ids(tokenizer)]) + 1
    pad, end = tokenizer.pad_token_id, tokenizer.eos_token_id
    common = {"vocab_size": vocabulary, "d_model": 40, "pad_token_id": pad, "eos_token_id": end}
    if family in T5_FAMILIES:
        common |= {
            "d_kv": 18, "d_ff": 70, "num_layers": 3, "num_decoder_layers": 2, "num_heads": 3,
            "relative_attention_num_buckets": 8, "relative_attention_max_distance": 12,
            "decoder_start_token_id": pad, "dropout_rate": 0.0,
        }  # fmt: skip
        if family == "t5":
            return transformers.T5Config(**common, task_specific_params=PREFIXES)
        kind = transformers.MT5Config if family == "mt5" else transformers.T5Config
        return kind(**common, feed_forward_proj="gated-gelu", tie_word_embeddings=False)
    common |= {
        "encoder_layers": 2, "decoder_layers": 2, "encoder_attention_heads": 2,
        "decoder_attention_heads": 4, "encoder_ffn_dim": 70, "decoder_ffn_dim": 50,
        "max_position_embeddings": 300, "scale_embedding": family != "bart", "init_std": 0.1,
        "decoder_start_token_id": end, "dropout": 0.0, "attention_dropout": 0.0,
        "encoder_layerdrop": 0.0, "decoder_layerdrop": 0.0,
    }  # fmt: skip
    if family.startswith("marian") or family == "pegasus":
        common |= {"decoder_start_token_id": pad, "forced_eos_token_id": end}
    if family.startswith("marian"):
        return transformers.MarianConfig(**common, activation_function="swish")
    kind = {"bart": "Bart", "pegasus": "Pegasus", "m2m100": "M2M100", "nllb": "M2M100"}
    return getattr(transformers, f"{kind.get(family, 'MBart')}Config")(**common)


def _language_ids(tokenizer):
    return getattr(tokenizer, "lang_code_to_id", {}).values()


def _train(model, tokenizer):
    """To copy the input. It learns that only in part, so beams and options matter."""
    with torch.no_grad():  # So that a forgotten gain or bias shows.
        for name, tensor in model.state_dict().items():
            if "norm" in name or "bias" in name:
                tensor.add_(0.1 * torch.randn_like(tensor))
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for step in range(120):
        batch = tokenizer(sentences(16, step + 100), padding=True, return_tensors="pt")
        inputs, mask = batch["input_ids"], batch["attention_mask"]
        start = torch.full_like(inputs[:, :1], model.config.decoder_start_token_id)
        shifted = torch.cat([start, inputs[:, :-1]], dim=1)
        labels = inputs.masked_fill(mask == 0, -100)
        optimizer.zero_grad()
        model(inputs, mask, decoder_input_ids=shifted, labels=labels).loss.backward()
        optimizer.step()


def build(family, folder):
    torch.manual_seed(0)
    tokenizer = _tokenizer(family, folder)
    model = transformers.AutoModelForSeq2SeqLM.from_config(_config(family, tokenizer))
    if family in T5_FAMILIES[1:]:  # Version 5 builds these tied, and loads them untied.
        model.lm_head.weight = torch.nn.Parameter(0.2 * torch.randn_like(model.lm_head.weight))
    _train(model, tokenizer)
    model.save_pretrained(folder)
