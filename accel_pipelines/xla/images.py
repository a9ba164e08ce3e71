"""Image files, prepared in TensorFlow's operations with an image processor's own values."""

import os
from collections.abc import Sequence
from typing import Any

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.xla.batches import BatchLayout
from accel_pipelines.xla.library import tensorflow
from accel_pipelines.xla.sources import checked_arrays

_METHODS = {0: "nearest", 1: "lanczos3", 2: "bilinear", 3: "bicubic"}  # by Pillow's number
_FURTHER_STEPS = ("do_pad", "do_flip_channel_order", "include_top", "rescale_offset")
_UNCROPPED_FROM = 384  # ConvNeXt's and ResNet's processor only squeezes to such sizes.
_FORMATS = ("JPEG", "MPO", "PNG", "GIF", "BMP", "WEBP")  # MPO is a camera's JPEG.
_ORIENTATION, _UPRIGHT = 0x0112, 1  # EXIF's tag, and its plain value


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
    """As `from_arrays`, with `pixel_values` from JPEG, PNG, GIF, BMP or WebP files."""
    tf, paths = tensorflow(), [os.fspath(file) for file in files]
    batching = BatchLayout.of(strategy, batch_size, training, seed)
    batching.refuse_local(paths)
    if labels is not None and len(labels) != len(paths):
        raise ValueError(f"There are {len(paths)} images, but {len(labels)} labels.")
    others = {} if labels is None else checked_arrays({"labels": labels})
    preparation = _Preparation(tf, image_processor)
    # A request for each file in a bucket would take too long.
    orientations = [_UPRIGHT if "://" in path else _checked_orientation(path) for path in paths]

    def prepared(path: Any, orientation: Any, others: dict[str, Any]) -> dict[str, Any]:
        image = _upright(tf, _decoded(tf, tf.io.read_file(path)), orientation)
        return {"pixel_values": preparation(image), **others}

    columns = tf.constant(paths, tf.string), tf.constant(orientations, tf.int32), others
    return batching.batches(tf.data.Dataset.from_tensor_slices(columns), len(paths), prepared)


def _checked_orientation(path: str) -> int:
    """Reads the header. TensorFlow's own errors come during training, and name no file."""
    from PIL import Image, UnidentifiedImageError

    try:
        image = Image.open(path)
    except UnidentifiedImageError:
        raise ValueError(f"{path} is not an image.") from None
    with image:
        if kind := _unlike_pillow(image):
            raise ValueError(
                f"{path} is {kind}, which TensorFlow does not read as a pipeline does. Save it as "
                "an RGB PNG or JPEG."
            )
        found = image.getexif().get(_ORIENTATION) if "exif" in image.info else None
    return int(found) if found and found in range(1, 9) else _UPRIGHT


def _unlike_pillow(image: Any) -> str | None:
    if image.format not in _FORMATS:
        return f"a {image.format} file"
    if image.mode.startswith("I"):
        return "a 16-bit grey image"
    if image.format == "BMP" and image.mode in ("P", "1"):
        return "a BMP with a palette"
    if image.format == "GIF" and "transparency" in image.info:
        return "a GIF with transparency"
    if image.format == "WEBP" and image.is_animated:
        return "an animated WebP"
    return None


def _decoded(tf: Any, content: Any) -> Any:
    def jpeg() -> Any:
        return tf.io.decode_jpeg(content, 3, dct_method="INTEGER_ACCURATE")  # as in Pillow

    def webp() -> Any:  # Its decoder refuses to drop an alpha channel.
        return tf.io.decode_image(content, expand_animations=False)[..., :3]

    is_webp = tf.strings.substr(content, 0, 4) == b"RIFF"
    return tf.case(
        [(tf.io.is_jpeg(content), jpeg), (is_webp, webp)],
        lambda: tf.io.decode_image(content, 3, expand_animations=False),
    )


def _upright(tf: Any, image: Any, orientation: Any) -> Any:
    """A pipeline turns a photo as its EXIF tag says, so training must see it that way too."""
    image = tf.cond(orientation >= 5, lambda: tf.transpose(image, [1, 0, 2]), lambda: image)
    flips = tf.stack([tf.reduce_any(orientation == own) for own in ([3, 4, 7, 8], [2, 3, 6, 7])])
    return tf.reverse(image, tf.where(flips)[:, 0])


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

    def __call__(self, image: Any) -> Any:
        tf, processor = self._tf, self._processor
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
