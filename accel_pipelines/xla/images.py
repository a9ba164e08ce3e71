"""Image files, prepared in TensorFlow's operations with an image processor's own values."""

import os
from collections.abc import Sequence
from typing import Any

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.xla.batches import Batching
from accel_pipelines.xla.library import tensorflow
from accel_pipelines.xla.sources import checked_arrays

_METHODS = {0: "nearest", 1: "lanczos3", 2: "bilinear", 3: "bicubic"}  # by Pillow's number
_FURTHER_STEPS = ("do_pad", "do_flip_channel_order", "include_top", "rescale_offset")
_UNCROPPED_FROM = 384  # ConvNeXt's and ResNet's processor only squeezes to such sizes.


def from_images(
    files: Sequence[str | os.PathLike[str]],
    labels: Sequence[Any] | None,
    image_processor: Any,
    batch_size: int,
    strategy: Any = None,
    *,
    training: bool = True,
    seed: int | None = None,
) -> Any:
    """As `from_arrays`, with `pixel_values` from JPEG, PNG, GIF or BMP files."""
    tf, paths = tensorflow(), [os.fspath(file) for file in files]
    batching = Batching.of(strategy, batch_size, training, seed)
    batching.refuse_local(paths)
    if missing := [path for path in paths if "://" not in path and not tf.io.gfile.exists(path)]:
        raise FileNotFoundError(f"The image {missing[0]} does not exist.")
    if labels is not None and len(labels) != len(paths):
        raise ValueError(f"There are {len(paths)} images, but {len(labels)} labels.")
    others = {} if labels is None else checked_arrays({"labels": labels})
    preparation = _Preparation(tf, image_processor)

    def prepared(path: Any, others: dict[str, Any]) -> dict[str, Any]:
        return {"pixel_values": preparation(tf.io.read_file(path)), **others}

    rows = tf.data.Dataset.from_tensor_slices((tf.constant(paths, tf.string), others))
    return batching.batches(rows, len(paths), prepared)


class _Preparation:
    def __init__(self, tf: Any, processor: Any) -> None:
        self._tf, self._processor, size = tf, processor, dict(processor.size)
        self._edge: int | None = size.get("shortest_edge")
        self._size = size.get("height"), size.get("width")
        self._crop = None
        if getattr(processor, "do_center_crop", False):
            self._crop = processor.crop_size["height"], processor.crop_size["width"]
        elif self._edge and (share := getattr(processor, "crop_pct", None)):
            self._size = self._edge, self._edge
            cropped = self._edge < _UNCROPPED_FROM
            self._edge, self._crop = (
                (int(self._edge / share), self._size) if cropped else (None, None)
            )
        one_shape = self._crop or all(self._size)
        further = any(getattr(processor, step, False) for step in _FURTHER_STEPS)
        if (
            further
            or not one_shape
            or not processor.do_resize
            or processor.resample not in _METHODS
        ):
            raise UnsupportedError(
                f"{type(processor).__name__} does more than resize, crop and normalise to one "
                "shape. Run it yourself, and use write_records."
            )

    def __call__(self, content: Any) -> Any:
        tf, processor = self._tf, self._processor
        image = tf.cond(
            tf.io.is_jpeg(content),
            lambda: tf.io.decode_jpeg(content, 3, dct_method="INTEGER_ACCURATE"),  # as in Pillow
            lambda: tf.io.decode_image(content, 3, expand_animations=False),
        )
        sides = tf.shape(image)[:2]
        size = sides * self._edge // tf.reduce_min(sides) if self._edge else self._size
        image = tf.image.resize(image, size, _METHODS[processor.resample], antialias=True)
        image = tf.round(tf.clip_by_value(tf.cast(image, tf.float32), 0, 255))
        if self._crop:
            image = tf.image.resize_with_crop_or_pad(image, *self._crop)
        if processor.do_rescale:
            image *= processor.rescale_factor
        if getattr(processor, "do_normalize", False):
            image = (image - processor.image_mean) / processor.image_std
        return tf.ensure_shape(tf.transpose(image, [2, 0, 1]), [3, *(self._crop or self._size)])
