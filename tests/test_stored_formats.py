"""What the release e647cbe stored opens whole. tests/stored/make.py wrote the files."""

import json
from pathlib import Path

import pytest

from accel_pipelines import ResumeError, Shortlist, pipeline, xla
from tests.stored.jobs import ANSWERS, JOBS, STORED, HalfDone

pytestmark = pytest.mark.filterwarnings("ignore:The job resumes")
EXPORT = STORED / "export"


@pytest.fixture(scope="module")
def pipe():
    return pipeline(model=EXPORT, fallback=False)


def answers(name):
    return [each | {"score": pytest.approx(each["score"], abs=1e-4)} for each in ANSWERS[name]]


def test_an_export(pipe):
    assert pipe.task == "translation_en_to_de"
    assert pipe(ANSWERS["texts"], return_scores=True) == answers("export")


def test_an_export_in_bare_torch(run_python):
    code = """
        import json, runpy, sys
        sys.modules["accel_pipelines"] = sys.modules["transformers"] = None
        print(runpy.run_path(sys.argv[1])["greedy"](sys.argv[2], json.loads(sys.argv[3]), 12))
    """
    example = Path(__file__).parents[1] / "examples" / "bare_torchscript.py"
    assert json.loads(run_python(code, example, EXPORT, ANSWERS["sources"])) == ANSWERS["greedy"]


def test_a_shortlist():
    shortlist = Shortlist.load(STORED / "shortlist.json")
    assert list(shortlist.tokens) == ANSWERS["shortlist_tokens"]
    pipe = pipeline(model=EXPORT, shortlist=shortlist, fallback=False)
    assert pipe(ANSWERS["texts"], return_scores=True) == answers("shortlist") != answers("export")


@pytest.mark.tensorflow
@pytest.mark.usefixtures("tf")
def test_records():
    [batch] = xla.from_records(STORED / "records", 5, training=False)
    assert batch["input_ids"].numpy().tolist() == [[n, n + 1, -n] for n in range(5)]
    assert batch["weight"].numpy().tolist() == [0, 0.5, 1, 1.5, 2]


@pytest.mark.parametrize("name", JOBS)
def test_a_half_done_job(pipe, name, tmp_path):
    HalfDone(name, pipe, tmp_path).check_resumes()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"precision": "int8"}, "precision has changed from 'float32' to 'int8'"),
        ({"tgt_lang": "fr"}, "target language has changed from 'de' to 'fr'"),
        ({"num_beams": 1}, "num_beams has changed from 2 to the default"),
        ({"min_length": 3}, "min_length has changed from the default to 3"),
    ],
)
def test_a_half_done_job_refuses_other_settings(pipe, options, named, tmp_path):
    job = HalfDone("subtitles", pipe, tmp_path)
    with pytest.raises(ResumeError, match=named):
        job.run(pipeline("translation", EXPORT, **options))
    job.check_resumes()
