"""The translation in a reply. The cases are model-labelled."""

import pytest

from accel_pipelines.translate.checks.replies import read_reply

pytestmark = pytest.mark.version_independent
LATE, TARD = "It is late already.", "Il est déjà tard."


@pytest.mark.parametrize(
    ("reply", "reasons"),
    [
        (f"Here is the translation:\n\n{TARD}", ["preamble"]),
        (f"**Voici la traduction :** {TARD}", ["preamble"]),
        (f'Sure!\n"{TARD}"', ["preamble"]),
        (f"{TARD}\n\nThis uses the usual word for late, as one would in speech.", ["explanation"]),
        (f"{TARD}\nNote: ok", ["explanation"]),
        (f"{TARD} (Translation: it is late)", ["explanation"]),
        (f"En français :\n{TARD}\n\nI hope that this helps you!", ["preamble", "explanation"]),
        (f"<think>Hm: late.\n</think>\n French: «{TARD}»", []),
        (f"Hm, late.\n</think>\n\n{TARD}", []),
        (f"{TARD}</think>", []),
        (f"<think>Hm.</think><response>{TARD}</response>", []),
        (f"<answer>\n{TARD}\n</answer>", []),
    ],
)
def test_only_the_translation_is_kept(reply, reasons):
    assert read_reply(LATE, reply, ("en", "fr")) == (TARD, reasons)


@pytest.mark.parametrize(
    ("source", "reply", "pair", "reasons"),
    [
        (LATE, "I'm sorry, I can't help with that.", "en fr", ["refusal"]),
        (LATE, "Désolé, je ne peux pas vous aider.", "en fr", ["refusal"]),
        (TARD, "I cannot translate this.", "fr en", ["refusal"]),
        ("Where is Paris?", "Paris est en France.", "en fr", ["answer"]),
        ("Where is Paris?", "パリはどこですか。", "en ja", []),
        ("Here is the translation:", "Voici la traduction :", "en fr", []),
        ("Hier ist die Übersetzung: gut.", "Here is the translation: good.", "de en", []),
        ("The translation reads thus - fine by me.", "La traduction dit : ça me va très bien.",
         "en fr", []),
        ("I'm sorry, I can't help with that.", "Désolé, je ne peux pas vous aider.", "en fr", []),
        ("Dabei kann ich nicht helfen.", "I can't help with that.", "de en", []),
        ("En voi auttaa siinä.", "I can't help with that.", "fi en", []),
        ("Klar! Gern.", "Sure! Gladly.", "de en", []),
        ("French: a language", "French: une langue", "en fr", []),
        ("He said it was late.", "Il a dit : il est tard.", "en fr", []),
        ('"Go home."', "« Rentre. »", "en fr", []),
        ("Go (note the time)", "Va (note l'heure)", "en fr", []),
        ("It is late. We go home now.", "Il est tard.\nNous rentrons.", "en fr", []),
        ("To do:\nNote the time", "À faire :\nNote l'heure", "en fr", []),
        ('The interpreter said, "We leave tomorrow at dawn."',
         "Le traducteur a dit : « Nous partons demain à l'aube. »", "en fr", []),
        ("Stop. Go home.", "Arrête.\nRentre à la maison tout de suite.", "en fr", []),
        (LATE, "", "en fr", []),
        ("<answer>Late</answer>", "<answer>Tard</answer>", "en fr", []),
        ("Type </think> here.", "Tapez </think> ici.", "en fr", []),
    ],
)  # fmt: skip
def test_a_sign_counts_only_if_the_source_lacks_it(source, reply, pair, reasons):
    assert read_reply(source, reply, tuple(pair.split())) == (reply, reasons)
