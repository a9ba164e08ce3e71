"""Whether the sentences before a line help a chat model to translate it, by chrF."""

import argparse
from pathlib import Path
from typing import Any

import transformers

from accel_pipelines import pipeline
from accel_pipelines.languages.names import name_of
from accel_pipelines.translate.checks.replies import read_reply
from accel_pipelines.translate.prompts.chat import user_turn
from accel_pipelines.translate.prompts.direction import TEXT
from accel_pipelines.translate.prompts.known_translators import CHAT
from benchmarks.corpus import chrf, read_lines
from benchmarks.quality import bootstrap_interval

_CONTEXT = "For context only, it follows this text, which you must not translate:\n{}\n\n"


def prompt_for(tokenizer: Any, line: str, before: list[str], target: str) -> str:
    """The general prompt, with the context after the part that all prompts share."""
    fields = {"source_language": "English", "target_language": name_of(target), "text": TEXT}
    request, gap, source = CHAT.template.format_map(fields).partition("\n\n")
    context = _CONTEXT.format(" ".join(before)) if before else ""
    turn = user_turn(tokenizer, request + gap + context + source, None)
    return turn.replace(TEXT, line) + CHAT.reply_start.format_map(fields)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with en.txt, documents.txt and fr.txt")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--to", default="fr")
    parser.add_argument("--lines", type=int, default=64)
    parser.add_argument("--sentences", type=int, nargs="+", default=[2], help="of context")
    arguments = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    texts, targets, articles = (
        read_lines(arguments.data / f"{name}.txt") for name in ("en", arguments.to, "documents")
    )
    following = [at for at in range(1, len(texts)) if articles[at] == articles[at - 1]]
    chosen = [following[n * len(following) // arguments.lines] for n in range(arguments.lines)]
    references = [targets[at] for at in chosen]
    pipe = pipeline("text-generation", arguments.model, precision="int8", fallback=False)
    print(f"{arguments.model}, int8, {len(chosen)} lines into {arguments.to}\n")
    print("| Sentences of context | chrF | Difference (95% interval) |\n|---|---|---|")

    baseline: list[str] = []
    for count in 0, *arguments.sentences:
        prompts = []
        for at in chosen:
            earlier = range(max(at - count, 0), at)
            before = [texts[each] for each in earlier if articles[each] == articles[at]]
            prompts.append(prompt_for(pipe.tokenizer, texts[at], before, arguments.to))
        replies = pipe(prompts, max_new_tokens=160, do_sample=False, return_full_text=False)
        outputs = [
            read_reply(texts[at], reply["generated_text"], ("en", arguments.to)).translation
            for at, [reply] in zip(chosen, replies, strict=True)
        ]
        baseline = baseline or outputs
        score, (low, high) = (
            chrf(outputs, references),
            bootstrap_interval(outputs, baseline, references),
        )
        gain = f"{score - chrf(baseline, references):+.1f} ({low:+.1f} to {high:+.1f})"
        print(f"| {count} | {score:.1f} | {gain if count else ''} |", flush=True)


if __name__ == "__main__":
    main()
