"""Read a user's images as a viewer shows them, and know each by its content."""

import hashlib
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageFile, ImageOps

from probebook.backbones import bit_depth
from probebook.checks import untensored
from probebook.storage import sealed

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray
# Models scale the shorter side to a few hundred pixels, and the longer one grows with it.
MOST_ELONGATED = 500
_CHANNELS = ((), (1,), (3,), (4,))  # what may follow an image's height and width in its shape


@dataclass(frozen=True)
class Picture:
    """An image under the ``name`` by which errors call it. A file is read only when needed.

    If it has 16 bits a value, the data set fills ``bits`` of them. ``heeds_white`` is false only
    for a probe that was fitted on the negatives of TIFF files whose white is zero.
    """

    name: str
    source: Path | bytes | Image.Image | np.ndarray
    bits: int = 16
    heeds_white: bool = True

    def digest(self) -> str:
        """The SHA-256 of the file with its scale, or else of the pixels and their shape."""
        if isinstance(self.source, Path):
            with self._opened() as image:
                deep = bit_depth.is_deep_grey(image) or bit_depth.is_deep_colour(image)
                scale = f" in {self.bits} bits" if deep and self.bits < 16 else ""
                return sealed.file_digest(self.source) + scale + " inverted" * self._inverts(image)
        image = self.shown()
        return hashlib.sha256(f"{image.size}".encode() + image.tobytes()).hexdigest()

    def bits_used(self) -> int | None:
        """How many bits it fills, if it has 16."""
        with self._opened() as image:
            values = self._deep_values(image)
            return None if values is None else bit_depth.bits_used(values)

    def shown(self) -> Image.Image:
        """In RGB, upright, and on white where it is transparent."""
        with self._opened() as image:
            scaled = self.bits < 16 or bit_depth.is_deep_grey(image)
            values = self._deep_values(image) if scaled else None
            upright = ImageOps.exif_transpose(image)
            if values is not None:
                levels = bit_depth.to_bytes(values, self.bits)
                narrow = Image.fromarray(255 - levels if self._inverts(image) else levels)
                if upright.has_transparency_data:
                    narrow.putalpha(_opacity(upright, values))
                upright = narrow
            if upright.has_transparency_data:
                white = Image.new("RGBA", upright.size, "white")
                upright = Image.alpha_composite(white, upright.convert("RGBA"))
            return upright.convert("RGB")

    def __reduce__(self) -> tuple[Any, ...]:
        """A picture travels with its content, since a worker may not see our files."""
        if isinstance(self.source, Path):
            with self._opened():
                return Picture, (self.name, self.source.read_bytes(), self.bits, self.heeds_white)
        return Picture, (self.name, np.asarray(self.shown()))

    def _inverts(self, image: Image.Image) -> bool:
        return self.heeds_white and bit_depth.is_deep_grey(image) and bit_depth.white_is_zero(image)

    def _deep_values(self, image: Image.Image) -> np.ndarray | None:
        if bit_depth.is_deep_grey(image):
            return np.asarray(ImageOps.exif_transpose(image))
        if isinstance(self.source, Path | bytes) and bit_depth.is_deep_colour(image):
            with _open_file(self.source) as again:
                return bit_depth.deep_colours(image, again)
        return None

    @contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        source = self.source
        try:
            if isinstance(source, np.ndarray):
                source = Image.fromarray(source)
            with (
                nullcontext(source)
                if isinstance(source, Image.Image)
                else _open_file(source) as image
            ):
                if max(image.size) > MOST_ELONGATED * min(image.size):
                    raise ValueError(
                        f"it is {image.width:,} × {image.height:,} pixels, and one side may be at "
                        f"most {MOST_ELONGATED} times the other. Cut it into parts."
                    )
                yield image
        except Exception as error:  # Each of Pillow's decoders fails in its own way.
            raise ValueError(f"{self.name} cannot be read as an image: {error}") from error


def _open_file(source: Path | bytes) -> ImageFile.ImageFile:
    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source)


def _opacity(image: Image.Image, values: np.ndarray) -> Image.Image:
    """The alpha channel, or else all but the one value that the file calls transparent."""
    if "A" in image.getbands():
        return image.getchannel("A")
    return Image.fromarray(np.atleast_3d(values != image.info["transparency"]).any(axis=2))


def common_bits(pictures: Iterable[Picture]) -> int | None:
    """The one scale of a data set's 16-bit images, if it has any: the most bits that one fills."""
    return max(filter(None, (picture.bits_used() for picture in pictures)), default=None)


def check_images(images: Iterable[ImageLike]) -> list[Picture]:
    """One picture for each path, PIL image or array or tensor of bytes."""
    images = _channels_last(images)
    of_bytes = isinstance(images, np.ndarray) and images.dtype == np.uint8
    one_array = of_bytes and np.asarray(images).shape[2:] in _CHANNELS
    if one_array or isinstance(images, str | os.PathLike | Image.Image):
        raise ValueError("images must be a list of images, not one image.")
    pictures = [
        _picture(_channels_last(image), f"images[{row}]") for row, image in enumerate(images)
    ]
    if not pictures:
        raise ValueError("images is empty.")
    return pictures


def _channels_last(images: Any) -> Any:
    """A tensor as an array. Torch has the channels before the height and the width."""
    if isinstance(images, list | tuple) or (array := untensored(images)) is images:
        return images
    first = array.ndim > 2 and (array.shape[-3],) in _CHANNELS and array.shape[-1:] not in _CHANNELS
    return np.moveaxis(array, -3, -1) if first else array


def _picture(image: object, name: str) -> Picture:
    if isinstance(image, str | os.PathLike):
        return Picture(f"{name}, {os.fspath(image)},", Path(image).expanduser())
    if isinstance(image, Image.Image):
        file = getattr(image, "filename", "")
        return Picture(f"{name}, {file}," if file else name, image)
    if not isinstance(image, np.ndarray):
        raise ValueError(f"{name} is a {type(image).__name__}, not a path, PIL image or array.")
    if image.dtype != np.uint8:
        raise ValueError(f"{name} holds {image.dtype}, not uint8 values from 0 to 255.")
    if image.ndim < 2 or image.shape[2:] not in _CHANNELS or not image.size:
        raise ValueError(
            f"{name} has the shape {image.shape}, not (height, width) or (height, width, channels) "
            "with 1, 3 or 4 channels."
        )
    return Picture(name, image[..., 0] if image.shape[2:] == (1,) else image)
