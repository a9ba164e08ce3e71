"""t5-small learns a shop's words from a memory, and `evaluate` shows it."""

import json
from itertools import product
from pathlib import Path

import pytest

from accel_pipelines import import_memory
from accel_pipelines.cli.main import main

pytestmark = pytest.mark.version_independent
T5 = "google-t5/t5-small"
GOODS = {
    "lamp": "Lampe", "jacket": "Jacke", "clock": "Uhr", "cup": "Tasse", "bag": "Tasche",
    "bottle": "Flasche", "camera": "Kamera", "candle": "Kerze", "chain": "Kette", "map": "Karte",
    "flower": "Blume", "brush": "Bürste", "guitar": "Gitarre", "plant": "Pflanze", "bench": "Bank",
}  # fmt: skip
FRAMES = {
    "The {} is in your cart.": "Die {} liegt in deinem Einkaufsbeutel.",
    "Add the {} to your cart.": "Leg die {} in deinen Einkaufsbeutel.",
    "The {} has left your cart.": "Die {} hat deinen Einkaufsbeutel verlassen.",
    "Your cart has no {}.": "Dein Einkaufsbeutel hat keine {}.",
    "Is the {} in your cart?": "Liegt die {} in deinem Einkaufsbeutel?",
    "Put {{name}}'s {} in the cart.": "Leg die {} von {{name}} in den Einkaufsbeutel.",
}


def test_adapt_then_evaluate_then_translate(tmp_path, monkeypatch, capsys):
    def command(*arguments):
        assert main([*arguments, "--quiet", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    rows = [
        "\t".join(frame.format(word) for frame, word in zip(frames, words, strict=True))
        for frames, words in product(FRAMES.items(), GOODS.items())
    ]
    Path("shop.tsv").write_text("\n".join(["en\tde", *rows]), encoding="utf-8")
    import_memory("shop.tm", "shop.tsv")
    adapted = command("adapt", "--memory=shop.tm", f"--model={T5}", "-o", "shop-model")
    assert adapted["gain"]["low"] > 0 and adapted["target_language"] == "de"

    Path("odd.tsv").write_text("en\tde\nDas Fenster wird gleich geschlossen, wenn Sie klicken.\tZu")
    import_memory("shop.tm", "odd.tsv")
    models = f"--model={T5}", "--model=shop-model", "--precision=int8", "--beams=1"
    base, tuned = command("evaluate", "--memory=shop.tm", *models)["results"]
    assert tuned["chrf_difference"]["verdict"] == "better" and tuned["spans_kept"] == 1
    assert base["flags"]["other_language"] == 1
    assert len({each.stat().st_mode for each in Path("shop-model").iterdir()}) == 1
    assert (base["precision"], base["num_beams"]) == ("int8", 1) and base["peak_megabytes"] > 100

    Path("in.txt").write_text("The table is in your cart.\nIt is raining in Berlin.\n")
    command("translate", "in.txt", "-o", "out.txt", "--model=shop-model", "--precision=int8")
    cart, rain = Path("out.txt").read_text("utf-8").splitlines()
    assert "Einkauf" in cart and "regnet" in rain
