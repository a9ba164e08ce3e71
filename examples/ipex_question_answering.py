"""Answer questions on IPEX in JIT mode. It needs the extra `ipex`."""

from accel_pipelines import pipeline

CONTEXT = (
    "The town library will stay open until midnight from next month. The change follows a "
    "petition signed by more than 3,000 students, and two more staff will be hired."
)
QUESTIONS = ["How late will the library stay open?", "Who signed the petition?"]

answer = pipeline(
    "question-answering",
    model="distilbert/distilbert-base-cased-distilled-squad",
    accelerator="ipex",
    accelerator_options={"jit": True},
)
for question, found in zip(QUESTIONS, answer(question=QUESTIONS, context=CONTEXT), strict=True):
    print(f"{question} {found['answer']} ({found['score']:.2f})")
print(answer.acceleration)
