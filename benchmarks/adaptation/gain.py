"""What `adapt` gains on a domain and loses on news, beside a plain loop, and its speed."""

import argparse
import random
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from accel_pipelines import adapt, evaluate
from accel_pipelines.adaptation.result import Adaptation
from benchmarks.adaptation.debian import DOMAINS, Pair, train_and_test
from benchmarks.corpus import read_lines


def loaded(name: str, language: str) -> tuple[Any, Any, str]:
    """With its prefix."""
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    task = (getattr(model.config, "task_specific_params", None) or {}).get(
        f"translation_en_to_{language}", {}
    )
    return model, transformers.AutoTokenizer.from_pretrained(name), task.get("prefix", "")


def plain_loop(name: str, language: str, pairs: Sequence[Pair], folder: Path) -> None:
    """AdamW at 3e-4, batches of 16, one epoch."""
    transformers.set_seed(0)
    model, tokenizer, prefix = loaded(name, language)
    optimizer = torch.optim.AdamW(model.train().parameters(), 3e-4)
    shuffled = random.sample(pairs, len(pairs))
    for first in range(0, len(pairs), 16):
        sources, targets = zip(*shuffled[first : first + 16], strict=True)
        texts = [prefix + each for each in sources]
        batch = tokenizer(texts, text_target=list(targets), padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    for part in model, tokenizer:
        part.save_pretrained(folder)


def trainer_seconds(name: str, language: str, pairs: Sequence[Pair], folder: Path) -> float:
    """For one epoch with its defaults, and without saving."""
    model, tokenizer, prefix = loaded(name, language)
    trainer = transformers.Seq2SeqTrainer(
        model,
        transformers.Seq2SeqTrainingArguments(
            str(folder), num_train_epochs=1, save_strategy="no", report_to="none", disable_tqdm=True
        ),
        transformers.DataCollatorForSeq2Seq(tokenizer, model),
        [tokenizer(prefix + source, text_target=target) for source, target in pairs],
    )
    start = time.monotonic()
    trainer.train()
    return time.monotonic() - start


def compare_speed(own: Adaptation, pairs: Sequence[Pair], folder: Path) -> None:
    """The trainer gets as many pairs as `adapt` had left to learn."""
    theirs = trainer_seconds(own.base_model, str(own.target_language), pairs[: own.pairs], folder)
    ours, whole = own.training_seconds / own.epochs, own.seconds / own.epochs
    print(f"An epoch of {own.pairs:,} pairs: {ours:.0f} s, to the trainer's {theirs:.0f}.")
    print(f"Ratio: {theirs / ours:.2f}, and {theirs / whole:.2f} with all else that adapt does.")


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--keep", type=Path, required=True, help="a folder for Debian's packages")
    add("--domain", choices=DOMAINS, default="office")
    add("--language", default="de")
    add("--model", default="google-t5/t5-small")
    transformers.utils.logging.disable_progress_bar()
    return parser


def main() -> None:
    add = (parser := argument_parser(__doc__)).add_argument
    add("data", type=Path, help="a folder with news, as en.txt and de.txt")
    add("--pairs", type=int, nargs="+", default=[2000])
    add("--plain", type=int, nargs="*", default=[2000], help="the sizes that get a plain loop too")
    add("--trainer", action="store_true", help="time an epoch of Seq2SeqTrainer too")
    add("--tested", type=int, default=500)
    add("--beams", type=int, default=4)
    arguments = parser.parse_args()
    name, language, most = arguments.model, arguments.language, max(arguments.pairs)
    train, test = train_and_test(arguments.domain, language, arguments.keep, most, arguments.tested)
    languages: dict[str, Any] = {"src_lang": "en", "tgt_lang": language, "progress": False}
    with tempfile.TemporaryDirectory() as place:
        models = {"base": name}
        for size in arguments.pairs:
            pairs = train[:size]
            result = adapt(name, Path(place, f"{size}"), *zip(*pairs, strict=True), **languages)
            print(result, f"Steps took {result.training_seconds:.0f} s of {result.seconds:.0f}.")
            models[f"adapt on {len(pairs):,}"] = result.folder or name
            if arguments.trainer:
                compare_speed(result, pairs, Path(place))
            if size in arguments.plain:
                start, folder = time.monotonic(), Path(place, f"plain{size}")
                plain_loop(name, language, pairs, folder)
                print(f"The plain loop took {time.monotonic() - start:.0f} s.")
                models[f"plain on {len(pairs):,}"] = str(folder)
        news = [read_lines(arguments.data / f"{each}.txt") for each in ("en", language)]
        settings = {"precision": "int8", "num_beams": arguments.beams, **languages}
        for title, texts in (arguments.domain, zip(*test, strict=True)), ("news", news):
            found = evaluate([*models.values()], *texts, **settings)
            for label, own in zip(models, found.results, strict=True):
                print(f"{title}, {label}: chrF {own.chrf:.2f} {own.chrf_difference or ''}")


if __name__ == "__main__":
    main()
