"""Fine-tune a summariser on IPEX with `Seq2SeqTrainer`. Needs the `ipex` extra and accelerate."""

import sys

import torch
import transformers

from accel_pipelines import optimize, pipeline

MODEL = "google-t5/t5-small"
NOTICE = "Dear customers, because of {cause}, the {place} will be closed on {day}. We are sorry."
EXAMPLES = [
    (NOTICE.format(cause=cause, place=place, day=day), f"Closed {day}: {place}")
    for cause in ("repairs", "a strike")
    for place in ("library", "pool", "market", "station")
    for day in ("Monday", "Thursday", "Saturday")
]


def fine_tune(folder: str) -> list[float]:
    """Save the model to `folder`, and return each epoch's loss."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    model, optimizer = optimize(model, "ipex", optimizer=optimizer)

    trainer = transformers.Seq2SeqTrainer(
        model,
        transformers.Seq2SeqTrainingArguments(
            folder, num_train_epochs=4, logging_strategy="epoch", report_to="none", use_cpu=True
        ),
        data_collator=transformers.DataCollatorForSeq2Seq(tokenizer),
        train_dataset=[
            tokenizer(f"summarize: {text}", text_target=gist) for text, gist in EXAMPLES
        ],
        processing_class=tokenizer,
        optimizers=(optimizer, None),
    )
    trainer.train()
    trainer.save_model()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


if __name__ == "__main__":
    target = sys.argv[1] if len(sys.argv) > 1 else "notice-summariser"
    print("Loss by epoch:", fine_tune(target))
    summarize = pipeline("summarization", model=target, accelerator="ipex", min_length=0)
    print(summarize(NOTICE.format(cause="snow", place="school", day="Friday")))
