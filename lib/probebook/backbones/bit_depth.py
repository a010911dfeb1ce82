"""Images with 16 bits a value, of which a camera or a scanner often fills only 10 or 12."""

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

DEPTHS = (8, 10, 12, 14, 16)
# Stuck pixels do not set the scale, and a little more than that may be clipped by a given one.
_STUCK, _MOST_CLIPPED = 1e-4, 0.01
# Of a colour's two bytes Pillow keeps the upper. Told the other byte order, it keeps the lower.
_SWAPPED = {
    f"{bands};16{order}": f"{bands};16{other}"
    for bands in ("RGB", "RGBA", "RGBX")
    for order, other in (("B", "L"), ("L", "B"), ("N", "B"))
}


def is_deep_grey(image: Image.Image) -> bool:
    """Whether the image is grey, with 16 bits. Pillow holds a PGM file's 16 bits in 32."""
    if image.mode == "F" or (image.mode == "I" and image.format != "PPM"):
        raise ValueError("its 32-bit values have no fixed range. Scale them to 8 or 16 bits.")
    return image.mode.startswith("I")


def is_deep_colour(image: Image.Image) -> bool:
    """Whether a file that has just been opened has colours of 16 bits."""
    return any(_options(tile)[0] in _SWAPPED for tile in getattr(image, "tile", ()))


def white_is_zero(image: Image.Image) -> bool:
    """Whether a TIFF file stores darkness. Pillow allows for that only up to 8 bits."""
    return getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0


def deep_colours(image: Image.Image, again: ImageFile.ImageFile) -> np.ndarray:
    """The upright values (height, width, 3) of a file that has just been opened twice."""
    again.tile = [
        tile._replace(args=(_SWAPPED[str(_options(tile)[0])], *_options(tile)[1:]))
        for tile in again.tile
    ]
    upper, lower = (np.asarray(ImageOps.exif_transpose(each))[..., :3] for each in (image, again))
    return upper.astype(np.uint16) * 256 + lower


def bits_used(values: np.ndarray) -> int:
    """The first of ``DEPTHS`` that holds the values."""
    peak = np.quantile(values, 1 - _STUCK, method="lower")
    return next(bits for bits in DEPTHS if peak < 2**bits)


def to_bytes(values: np.ndarray, bits: int) -> np.ndarray:
    """From 0 to 255, where the most that ``bits`` can hold is 255."""
    white = 2**bits - 1
    if (clipped := (values > white).mean()) > _MOST_CLIPPED:
        raise ValueError(
            f"{clipped:.0%} of its values lie above {white:,}, which is white for this data set or "
            f"probe. Scale it to {bits} bits."
        )
    return np.rint(np.minimum(values, white) / (white / 255)).astype(np.uint8)


def _options(tile: ImageFile._Tile) -> tuple[object, ...]:
    """A decoder's options, which begin with the layout of the file's pixels."""
    return tile.args if isinstance(tile.args, tuple) and tile.args else (tile.args,)
