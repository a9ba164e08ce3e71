"""Each rule for what must come out as it went in, with a text that it alone matches."""

import pytest

from accel_pipelines.translate.protect import message_syntax, spans

pytestmark = pytest.mark.version_independent
# What is in ⟦ ⟧ is the span. Without those, all of it is.
EXAMPLES = {
    "fenced_code": "```\na\n```", "lone_fence": "```python", "raw_html": "<pre>a b</pre>",
    "html_code": "<kbd>a b</kbd>", "inline_code": "`a b`", "dollar_maths": "$a^2$",
    "bracket_maths": r"\(a + b\)", "equation": r"\begin{align}a\end{align}",
    "tex_call": r"\cite{a}", "declaration": "<!DOCTYPE html>", "html_comment": "<!-- a -->",
    "subtitle_tag": r"{\an8}", "terminal_colour": "\x1b[1m", "windows_path": r"C:\a\b",
    "data_url": "data:image/png", "network_path": r"\\host\a", "block_tag": "<br>",
    "escaped_break": r"\n\t", "tex_command": r"\alpha", "empty_tag": "<a/>", "start_tag": "<b>",
    "wordy_start_tag": "<v Ann Lee>", "link_definition": "[a]: /b", "footnote": "[^a]:",
    "link_by_name": "[a][]", "nested_item": "a[b][c]", "item": "a[n]", "bbcode_start": "[b]",
    "end_tag": "</b>", "link_end": "[a⟦](b)⟧", "link_start": "⟦[⟧a](b)", "strong_start": "⟦**⟧a",
    "strong_end": "a⟦**⟧", "star_start": "⟦*⟧a*", "star_end": "*a⟦*⟧", "underscore_start": "⟦_⟧a_",
    "underscore_end": "_a⟦_⟧", "tildes_start": "⟦~~⟧a~~", "tildes_end": "~~a⟦~~⟧",
    "dunder": "__init__", "table_bar": "| a ⟦|⟧", "url": "https://a.test", "email": "a@b.example",
    "site": "example.com", "page": "aa.example.nl/b", "erb_value": "<%= a %>",
    "erb_statement": "<% a %>", "icu_head": "{n, plural, one {", "icu_case": "} other {",
    "jinja_statement": "{% a %}", "unnamed_field": "{}", "field": "{{ a }}",
    "nested_field": "{a:{b}}", "named_printf": "%1$,.2f", "printf": "%-5ld", "variable": "$HOME",
    "entity": "&amp;", "mention": "@ann", "like_a_placeholder": "[12]", "emoji": "🙂🙂",
}  # fmt: skip
IN_MESSAGES = {
    "last_filter": "Images ⟦(*.png)⟧", "globs": "Images|⟦*.png;*.gif⟧", "filter": "⟦(*.png)⟧ only",
    "shortcut": "Ctrl+S", "date": "yyyy-MM-dd", "attributed_start": "⟦^[⟧a](inflect: true)",
    "attributed_end": "^[a⟦](inflect: true)⟧", "start_tag": "⟦[b]⟧a[/b]", "end_tag": "[/b]",
    "apple_plural": "%#@files@", "numbered_apple_plural": "%1$#@files@", "symfony": "%name%",
    "mediawiki": "$1", "swift": r"\(name)", "laravel": ":name",
}  # fmt: skip


@pytest.mark.parametrize(
    ("rules", "examples"), [(spans.RULES, EXAMPLES), (message_syntax.RULES, IN_MESSAGES)]
)
def test_each_rule_finds_its_example_before_any_other_does(rules, examples):
    assert list(examples) == list(rules)
    find = spans.finder({name: (name, pattern) for name, (_, pattern) in rules.items()})
    for name, example in examples.items():
        text = example.replace("⟦", "").replace("⟧", "")
        own = example.partition("⟦")[2].partition("⟧")[0] or text
        assert (name, own) in [span[2:] for span in find(text, 0, len(text))]


@pytest.mark.parametrize("text", ["5%off", "5%(or more)people", "50 %.so", "50 %que", "50 %,so"])
def test_the_rare_forms_of_printf_are_prose(text):
    assert not spans.marked_spans(text)
