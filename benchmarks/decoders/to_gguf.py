"""llama.cpp's converter, for a GGUF in bfloat16 without a vocabulary: the peer is given tokens.

It has a process of its own, since the converter brings its own version of `gguf`.
"""

import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import torch


@torch.inference_mode()
def convert(converter: Path, folder: Path, target: Path) -> None:
    sys.path[:0] = [str(converter.parent), str(converter.parent / "gguf-py")]
    gguf, conversion = import_module("gguf"), import_module("conversion")
    config = conversion.ModelBase.load_hparams(folder, False)
    family = conversion.get_model_class(
        conversion.get_model_architecture(config, conversion.ModelType.TEXT)
    )
    family.no_mtp = True  # Nobody drafts tokens here.
    model = family(folder, gguf.LlamaFileType.MOSTLY_BF16, target)
    writer, tensors = model.gguf_writer, model.get_tensors()

    def no_vocabulary() -> None:
        writer.add_tokenizer_model("none")
        writer.add_vocab_size(model.hparams["vocab_size"])

    def beside_the_tables() -> Iterator[tuple[str, Any]]:
        """The converter would widen a whole table, and cut Gemma's to the tokenizer's length."""
        for name, tensor in tensors:
            if "embed_tokens" in name and tensor.dtype == torch.bfloat16:
                table = tensor.to_eager(tensor).view(torch.uint8).numpy()
                kind = gguf.GGMLQuantizationType.BF16
                writer.add_tensor(model.map_tensor_name(name), table, raw_dtype=kind)
            else:
                yield name, tensor

    model.set_vocab, model.get_tensors = no_vocabulary, beside_the_tables
    model.write()


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
