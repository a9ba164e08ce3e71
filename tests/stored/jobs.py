"""Half-done jobs to resume, with the real model that began them."""

import json
import os
import shutil
from pathlib import Path
from unittest.mock import patch

from accel_pipelines import translate_file
from accel_pipelines.translate.batching import executors
from accel_pipelines.translate.on_engine.sentence_model import SentenceModel

STORED = Path(__file__).parent / "e647cbe"
ANSWERS = json.loads((STORED / "answers.json").read_text())
JOBS = list(ANSWERS["jobs"])


class HalfDone:
    """A copy of a stored job. `done` has the sentences that its state holds."""

    def __init__(self, name, pipe, folder):
        job, self._pipe = ANSWERS["jobs"][name], pipe
        self.folder = shutil.copytree(STORED / name, folder / name)
        self.source, self.target = self.folder / job["source"], self.folder / job["target"]
        self.options, self.done = job["options"], job["done"]
        for path in self.folder.rglob("*"):  # Git keeps no times.
            os.utime(path, (2e8, 2e8) if path.name == "state.sqlite" else (1e8, 1e8))

    def run(self, pipe=None, target=None, batches=None, **options):
        """Notes what the model is given in `asked`. Ctrl-C comes after `batches`."""
        translate, calls = SentenceModel.translate, []
        self.asked = []

        def noting(model, queries):
            if len(calls) == batches:
                raise KeyboardInterrupt
            calls.append(queries)
            self.asked += (each.text for each in queries)
            return translate(model, queries)

        at_once = 1 if batches else executors._BATCHES_AT_ONCE  # so that they come in order
        with (
            patch.object(SentenceModel, "translate", noting),
            patch.object(executors, "_BATCHES_AT_ONCE", at_once),
        ):
            return translate_file(
                pipe or self._pipe, self.source, target or self.target, **self.options | options
            )

    def check_resumes(self):
        """It writes what an unbroken run does, and asks the model only for what it lacks."""
        unbroken = self.folder.parent / "unbroken"
        unbroken.mkdir()
        self.run(target=unbroken / self.target.name)
        needed, report = self.asked, self.run()
        assert sorted(self.asked) == sorted(set(needed) - set(self.done))
        assert 0 < len(self.asked) < len(needed)
        assert _outputs(self.folder) == _outputs(unbroken) != {}
        return report


def _outputs(folder):
    files = {file.relative_to(folder): file for file in folder.rglob("*") if file.is_file()}
    return {str(n): f.read_bytes() for n, f in files.items() if n.parts[0].startswith("out")}
