"""Sources as people have them: odd images, damaged records and uneven datasets."""

import json

import datasets
import numpy as np
import pytest
import transformers
from PIL import Image
from transformers.image_utils import load_image

from accel_pipelines import xla

pytestmark = [pytest.mark.tensorflow, pytest.mark.usefixtures("tf")]
COARSE = np.random.default_rng(0).integers(256, size=(6, 6, 3), dtype=np.uint8)
PICTURE = Image.fromarray(COARSE).resize((90, 70))


def test_images_are_read_as_a_pipeline_reads_them(tmp_path):
    translucent = PICTURE.copy()
    translucent.putalpha(PICTURE.convert("L"))
    pictures = {"a.jpg": PICTURE.convert("CMYK"), "b.png": PICTURE.convert("P"), "c.gif": PICTURE}
    for name, picture in (pictures | {"d.webp": PICTURE, "e.webp": translucent}).items():
        picture.save(tmp_path / name)
    for orientation in range(10):
        exif = Image.Exif()
        exif[0x0112] = orientation
        PICTURE.save(tmp_path / f"{orientation}.jpg", exif=exif)
    files, processor = sorted(tmp_path.iterdir()), transformers.ViTImageProcessor(size=24)
    [batch] = xla.from_images(files, None, processor, 15, training=False)
    expected = processor([load_image(str(file)) for file in files]).pixel_values
    assert abs(batch["pixel_values"].numpy() - expected).max() * 127.5 < 3.01


def test_other_files_are_refused_by_name(tmp_path):
    (tmp_path / "text.jpg").write_text("far")
    PICTURE.save(tmp_path / "scan.tif")
    PICTURE.convert("P").save(tmp_path / "palette.bmp")
    PICTURE.convert("P").save(tmp_path / "clear.gif", transparency=0, optimize=False)
    PICTURE.save(tmp_path / "film.webp", save_all=True, append_images=[PICTURE.rotate(90)])
    Image.fromarray(np.full((9, 9), 999, np.uint16)).save(tmp_path / "deep.png")
    for file in *tmp_path.iterdir(), tmp_path / "absent.png":
        with pytest.raises((ValueError, FileNotFoundError), match=file.name):
            xla.from_images([file], None, transformers.ViTImageProcessor(), 1)


def test_damaged_records(tmp_path):
    with pytest.raises(ValueError, match="no rows"):
        xla.write_records([], tmp_path, 2)
    xla.write_records({"a": [1, 2, 3]}, tmp_path, 2)
    file, shard = tmp_path / "records.json", tmp_path / "00001-of-00002.tfrecord"
    index = json.loads(file.read_text())
    layouts = {}, {"a": "x"}, {"a": ["int8", []]}, {"a": ["int32", ["2"]]}
    for damage in {"rows": "3"}, {"shards": []}, *({"features": each} for each in layouts):
        file.write_text(json.dumps(index | damage))
        with pytest.raises(ValueError, match=r"records\.json is damaged"):
            xla.from_records(tmp_path, 1)
    file.write_text(json.dumps(index), "utf-8-sig")
    assert len(list(xla.from_records(tmp_path, 1))) == 3
    shard.write_bytes(shard.read_bytes()[:-1])
    with pytest.raises(ValueError, match=shard.name):
        xla.from_records(tmp_path, 1)


@pytest.mark.parametrize("form", ["torch", "numpy", "pandas", "arrow"])
def test_a_datasets_format_makes_no_difference(form):
    dataset = datasets.Dataset.from_dict({"a": [[1, 2], [3, 4]]}).with_format(form)
    [batch] = xla.from_dataset(dataset, ["a"], 2, training=False)
    assert batch["a"].numpy().tolist() == [[1, 2], [3, 4]] and dataset.format["type"] == form


@pytest.mark.parametrize(("last", "message"), [([1, 2], "index 1000"), ([2**40], "32 bits")])
def test_late_rows_of_a_dataset_are_checked(last, message, tf):
    dataset = datasets.Dataset.from_dict({"a": [[1]] * 1000 + [last]})
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        list(xla.from_dataset(dataset, ["a"], 100, training=False))


def test_slips_are_refused_early(head_of):
    folder = head_of("text-classification", "bert")
    with pytest.raises(TypeError, match="lists"):
        xla.encode_texts(transformers.AutoTokenizer.from_pretrained(folder), "far", length=8)
    with pytest.raises(ValueError, match="only one"):
        xla.from_arrays({"label": [1], "labels": [2]}, 1)
    model = xla.load_model(transformers.TFAutoModelForSequenceClassification, folder, "mirrored")
    with pytest.raises(ValueError, match="several CPU devices"):
        xla.compile_model(model, "adam", jit_compile=True)


def test_arrays_as_keras_takes_them():
    data, labels = np.arange(12.0).reshape(6, 2), [0, 1] * 3
    x, y = next(iter(xla.from_arrays((data, labels), 3, training=False)))
    assert (x.dtype.name, y.dtype.name) == ("float32", "int32")
    assert (x.numpy() == data[: len(x)]).all() and y.numpy().tolist() == labels[: len(y)]
    for x, y, weights in xla.from_arrays(({"a": data}, data[:, 0], data[:, 1]), 1):
        assert (x["a"].numpy() == np.stack([y, weights], 1)).all()
    assert next(iter(xla.from_arrays(data, 1))).shape[1:] == [2]
    with pytest.raises(ValueError, match="equally many rows"):
        xla.from_arrays((data, labels[1:]), 1)
