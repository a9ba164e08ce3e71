"""One user's turn in a tokenizer's chat template."""

from datetime import datetime
from typing import Any

from accel_pipelines.translate.prompts.controls import ControlTokens
from accel_pipelines.translate.prompts.direction import TEXT

# With the true date, a job could not be repeated. A template's arguments cannot be functions.
_FIXED_DATE = "{% macro strftime_now(form) %}{{ form FILTERS }}{% endmacro %}".replace(
    "FILTERS",
    "".join(f"|replace('%{x}', '{datetime(2024, 7, 26):%{x}}')" for x in "aAbBdHIjmMpSyY"),
)
# Around a model's reasoning, each with the text that `read_reply` knows it by.
THOUGHT_MARKS = {
    **dict.fromkeys(("<think>", "<|channel>", "[THINK]"), "<think>"),
    **dict.fromkeys(("</think>", "<channel|>", "[/THINK]"), "</think>"),
}
_REPLY = "@@accel-reply@@"
# TranslateGemma's own template takes no instruction but its own.
GEMMA_TEMPLATE = (
    "{{ bos_token }}{% for each in messages %}<start_of_turn>"
    "{{ 'user' if each.role == 'user' else 'model' }}\n{{ each.content | trim }}<end_of_turn>\n"
    "{% endfor %}{% if add_generation_prompt %}<start_of_turn>model\n{% endif %}"
)


def user_turn(tokenizer: Any, content: Any, template: str | None) -> str:
    """As far as the model's reply. There is no system turn, which some templates refuse."""
    prompt = _rendered(tokenizer, [content], template)
    if prompt.count(TEXT) != 1:
        raise ValueError("The tokenizer's chat template does not write a user's text once.")
    # Some templates make the model think whatever they are told.
    return prompt + "\n</think>\n\n" if prompt.rstrip().endswith("<think>") else prompt


def end_of_turn(
    tokenizer: Any, content: Any, template: str | None, controls: ControlTokens
) -> list[int]:
    """The token after a reply, which a generation config may lack."""
    after = _rendered(tokenizer, [content, _REPLY], template).partition(_REPLY)[2]
    return [controls.ids[token]] if (token := controls.first_in(after)) else []


def _rendered(tokenizer: Any, turns: list[Any], template: str | None) -> str:
    from jinja2 import TemplateError

    if "strftime_now" in (template := str(tokenizer.get_chat_template(template))):
        template = _FIXED_DATE + template
    roles = zip(("user", "assistant"), turns, strict=False)
    try:
        return tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in roles],
            chat_template=template,
            tokenize=False,
            add_generation_prompt=len(turns) == 1,
            enable_thinking=False,
        )
    except (TemplateError, TypeError) as error:
        raise ValueError(f"The tokenizer's chat template refuses the prompt: {error}") from None
