"""Strategies and fixed-shape data, on the real TensorFlow. No test meets a TPU."""

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import datasets
import numpy as np
import pytest
import transformers
from PIL import Image

from accel_pipelines import UnsupportedError, xla
from tests import tiny

pytestmark = [pytest.mark.tensorflow, pytest.mark.usefixtures("tf")]
CLASSIFY, IMAGES = "text-classification", "image-classification"
TEXTS = tiny.sentences(37, longest=3)
LABELS = [int("e" in text[:3]) for text in TEXTS]
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def mirrored(tf):
    return xla.strategy("mirrored")


@pytest.fixture
def pictures(tmp_path):
    """Smooth ones with some noise, of many sizes, in a folder for each label."""
    generator, files = np.random.default_rng(0), []
    for index, label in enumerate(LABELS):
        coarse = generator.integers(90, size=(6, 6, 3)) + 120 * label
        size = generator.integers(40, 400, size=2).tolist()
        smooth = Image.fromarray(coarse.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)
        pixels = np.asarray(smooth) + generator.integers(20, size=(*size[::-1], 3), dtype=np.uint8)
        mode, suffix = [("RGB", "jpg"), ("RGBA", "png"), ("L", "png"), ("RGB", "bmp")][index % 4]
        files.append(tmp_path / "pictures" / str(label) / f"{index}.{suffix}")
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).convert(mode).save(files[-1])
    return files


@pytest.fixture
def batches_from(head_of, pictures, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(head_of(CLASSIFY, "bert"))
    arrays = xla.encode_texts(tokenizer, TEXTS, LABELS, length=16)
    xla.write_records(arrays, tmp_path / "records", shards=3)
    dataset = datasets.Dataset.from_dict(arrays).rename_column("labels", "label")

    def batches_from(source, *arguments, **options):
        if source == "images":
            processor = transformers.AutoImageProcessor.from_pretrained(head_of(IMAGES, "vit"))
            return xla.from_images(pictures, LABELS, processor, *arguments, **options)
        first = {"arrays": [arrays], "records": [tmp_path / "records"]}
        first["dataset"] = [dataset, dataset.column_names]
        return getattr(xla, f"from_{source}")(*first[source], *arguments, **options)

    return batches_from


sources = pytest.mark.parametrize("source", ["arrays", "records", "images", "dataset"])


@sources
def test_fit_on_two_replicas_lowers_the_loss(source, batches_from, mirrored, head_of):
    import tf_keras

    tf_keras.utils.set_random_seed(0)  # for dropout
    batches = batches_from(source, 4, mirrored, seed=0)
    assert all(spec.shape.is_fully_defined() for spec in batches.element_spec.values())
    assert [len(batch["labels"]) for batch in batches] == [8] * 4 and len(batches) == 4
    kind, folder = transformers.TFAutoModelForSequenceClassification, head_of(CLASSIFY, "bert")
    if source == "images":
        kind, folder = transformers.TFAutoModelForImageClassification, head_of(IMAGES, "vit")
    model = xla.compile_model(
        xla.load_model(kind, folder, mirrored), tf_keras.optimizers.Adam(2e-3)
    )
    assert model.distribute_strategy.num_replicas_in_sync == 2
    losses = model.fit(batches, epochs=12, verbose=0).history["loss"]
    assert losses[-1] < 0.8 * losses[0]


@sources
def test_evaluation_keeps_every_row_and_too_few_are_refused(source, batches_from, mirrored, tf):
    batches = batches_from(source, 4, mirrored, training=False)
    assert [label for batch in batches for label in batch["labels"].numpy()] == LABELS
    with pytest.raises(ValueError, match="37 rows, fewer than one batch of 40"):
        batches_from(source, 20, mirrored)
    graph = tf.compat.v1.GraphDef.FromString(batches._as_serialized_graph().numpy())
    assert ("PyFunc" in str(graph)) == (source == "dataset")


@pytest.mark.parametrize(
    "name", ["google/vit-base-patch16-224", "microsoft/resnet-50", "facebook/dinov2-small"]
)
def test_pixels_match_the_image_processors(name, pictures):
    processor = transformers.AutoImageProcessor.from_pretrained(name, use_fast=False)
    [batch] = xla.from_images(pictures, None, processor, 37, training=False)
    expected = processor([Image.open(file).convert("RGB") for file in pictures]).pixel_values
    levels = (
        abs(batch["pixel_values"].numpy() - expected)
        * np.reshape(processor.image_std, (3, 1, 1))
        * 255
    )
    assert levels.max() < 3.01 and levels.mean() < 0.3


def test_bad_sources(head_of, pictures, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(head_of(CLASSIFY, "bert"))
    with pytest.raises(ValueError, match=r"index 1 .* truncation=True"):
        xla.encode_texts(tokenizer, ["far", "far " * 9], length=8)
    assert xla.encode_texts(tokenizer, ["far"], ["far"], length=8)["labels"][0, -1] == -100
    for features in {"a": [[1], [1, 2]]}, {"a": ["far"]}, {"a": [1], "b": [1, 2]}, {"a": [2**40]}:
        with pytest.raises(ValueError, match="'a'"):
            xla.from_arrays(features, 1)
    with pytest.raises(UnsupportedError, match="write_records"):
        xla.from_images(pictures, None, transformers.ViTImageProcessor(do_resize=False), 1)
    with pytest.raises(ValueError, match="index 1"):
        xla.write_records([{"a": [1]}, {"a": [1, 2]}], tmp_path)
    with pytest.raises(FileNotFoundError, match=r"records\.json"):
        xla.from_records(tmp_path, 1)
    xla.write_records([{"a": [[0.5, 2]]}], tmp_path)
    assert next(iter(xla.from_records(tmp_path, 1)))["a"].numpy().tolist() == [[[0.5, 2]]]
    index = tmp_path / "records.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"format_version": 2}))
    with pytest.raises(ValueError, match="Upgrade"):
        xla.from_records(tmp_path, 1)


@pytest.fixture
def stand_in_tpu(tf, monkeypatch):
    """Lists the steps of the start-up."""
    steps = []

    def resolver(tpu):
        steps.append(f"resolve {tpu}")
        return SimpleNamespace(master=lambda: tpu)

    class Strategy(tf.distribute.OneDeviceStrategy):
        def __init__(self, resolver):
            super().__init__("/cpu:0")
            self.extended._cluster_resolver = resolver
            steps.append("strategy")

    monkeypatch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", resolver)
    monkeypatch.setattr(
        tf.config, "experimental_connect_to_cluster", lambda _: steps.append("connect")
    )
    monkeypatch.setattr(
        tf.tpu.experimental, "initialize_tpu_system", lambda _: steps.append("start")
    )
    monkeypatch.setattr(tf.distribute, "TPUStrategy", Strategy)
    return steps


def test_a_tpu_is_looked_for_only_where_one_is_named(stand_in_tpu, monkeypatch):
    assert xla.strategy().num_replicas_in_sync == 1
    for name, message in ("tpu", "No TPU"), ("gpu", "no GPU"), ("mirored", "Did you mean"):
        with pytest.raises(ValueError, match=message):
            xla.strategy(name)
    assert not stand_in_tpu
    monkeypatch.setenv("TPU_NAME", "ours")
    xla.strategy(), xla.strategy("tpu", "local")
    assert stand_in_tpu == [
        *["resolve ours", "connect", "start", "strategy"],
        *["resolve local", "start", "strategy"],
    ]


def test_what_a_remote_tpu_cannot_read(stand_in_tpu, batches_from):
    remote = xla.strategy("tpu", "grpc://stand-in")
    for source in "records", "images", "dataset":
        with pytest.raises(ValueError, match=r"A remote TPU cannot .*gs://"):
            batches_from(source, 4, remote)
    assert len(batches_from("arrays", 4, remote)) == 9


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.parametrize("source", ["texts", "records", "images", "dataset"])
def test_the_examples(source, real, head_of, pictures, tmp_path, monkeypatch, capsys):
    rows = (f"{text},{label}" for text, label in zip(TEXTS[:16], LABELS, strict=False))
    (tmp_path / "rows.csv").write_text("\n".join(["text,label", *rows]))
    data, folder = "rows.csv", head_of(CLASSIFY, "bert")
    if source == "images":
        data, folder = "pictures", head_of(IMAGES, "vit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["", data, "trained", *[folder] * (not real)])
    runpy.run_path(str(EXAMPLES / f"xla_{source}.py"))
    assert "'score'" in capsys.readouterr().out and Path("trained/tf_model.h5").exists()


def test_records_on_a_file_system_that_only_tensorflow_has(tf):
    assert "gs" in tf.io.gfile.get_registered_schemes()
    xla.write_records({"a": [[1], [2], [3]]}, "ram://records", shards=2)
    [batch] = xla.from_records("ram://records", 3, training=False)
    assert batch["a"].numpy().tolist() == [[1], [2], [3]]
