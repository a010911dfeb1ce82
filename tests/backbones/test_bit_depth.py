"""Images with 16 bits a value, and images of extreme shapes."""

import pickle
import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from probebook.backbones.pictures import check_images, common_bits

LEVELS = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)


def widened(levels, bits):
    return np.rint(levels / 255 * (2**bits - 1)).astype(np.uint16)


def save_grey(path, values, **options):
    Image.fromarray(values).save(path, **options)
    return path


def save_colour_png(path, values):
    """Pillow writes no 16-bit colours."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    height, width, bands = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {3: 2, 4: 6}[bands], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    return path


def save_colour_tiff(path, values, packed=False):
    data = values.astype("<u2").tobytes()
    data = zlib.compress(data) if packed else data
    tags = {256: values.shape[1], 257: len(values), 258: 16, 259: 8 if packed else 1, 262: 2}
    tags |= {273: 8 + 2 + 9 * 12 + 4, 277: 3, 278: len(values), 279: len(data)}
    entries = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    path.write_bytes(b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + data)
    return path


def on_one_scale(*images):
    pictures = check_images(images)
    return [replace(picture, bits=common_bits(pictures) or 16) for picture in pictures]


def shown(*images):
    return [np.asarray(picture.shown()) for picture in on_one_scale(*images)]


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_a_data_set_has_one_scale_so_a_dark_image_stays_dark(tmp_path, bits, suffix):
    bright, dark = LEVELS[..., 0], LEVELS[..., 1] // 32
    files = [
        save_grey(tmp_path / f"{n}.{suffix}", widened(each, bits))
        for n, each in enumerate((dark, bright))
    ]
    found = shown(*files, LEVELS)
    assert (found[0][..., 0] == dark).all() and (found[1][..., 0] == bright).all()
    assert (found[2] == LEVELS).all()


@pytest.mark.parametrize("bits", [10, 12])
def test_colours_keep_their_lower_byte(tmp_path, bits):
    values = widened(LEVELS, bits)
    opaque = np.pad(values, [(0, 0), (0, 0), (0, 1)], constant_values=65535)
    files = [
        save_colour_png(tmp_path / "a.png", values),
        save_colour_png(tmp_path / "b.png", opaque),
    ]
    files += [save_colour_tiff(tmp_path / f"{packed}.tif", values, packed) for packed in (0, 1)]
    for picture in on_one_scale(*files):
        assert (np.asarray(picture.shown()) == LEVELS).all()
        assert pickle.loads(pickle.dumps(picture)).shown() == picture.shown()


def test_a_stuck_pixel_does_not_darken_the_data_set(tmp_path):
    values = widened(LEVELS[..., 0], 10)
    values[3, 4] = 65535
    (found,) = shown(save_grey(tmp_path / "a.png", values))
    assert found[3, 4, 0] == 255 and (found[4:, :, 0] == LEVELS[4:, :, 0]).all()


@pytest.mark.parametrize("bits", [12, 16])
def test_a_tiff_whose_white_is_zero_is_no_negative(tmp_path, bits):
    file = save_grey(tmp_path / "a.tif", widened(255 - LEVELS[..., 0], bits), tiffinfo={262: 0})
    (picture,) = on_one_scale(file)
    negative = replace(picture, heeds_white=False)
    assert (np.asarray(picture.shown())[..., 0] == LEVELS[..., 0]).all()
    assert (np.asarray(negative.shown())[..., 0] == 255 - LEVELS[..., 0]).all()
    assert picture.digest() != negative.digest()


def test_a_file_is_cached_apart_for_each_scale_only_if_the_scale_changes_it(tmp_path):
    deep = save_grey(tmp_path / "deep.png", widened(LEVELS[..., 0], 10))
    for file, count in ((deep, 3), (save_grey(tmp_path / "plain.png", LEVELS), 1)):
        (picture,) = check_images([file])
        assert len({replace(picture, bits=bits).digest() for bits in (10, 12, 16)}) == count


def test_an_image_far_beyond_a_given_scale_is_refused(tmp_path):
    (picture,) = check_images([save_grey(tmp_path / "a.png", widened(LEVELS[..., 0], 12))])
    with pytest.raises(ValueError, match=r"a\.png.*7\d% of its values lie above 1,023"):
        replace(picture, bits=10).shown()


@pytest.mark.parametrize("shape", [(1, 60_000), (60_000, 1)])
def test_a_sliver_is_refused_before_it_is_resized(tmp_path, shape):
    pixels = np.zeros(shape, np.uint8)
    for picture in check_images([pixels, save_grey(tmp_path / "a.png", pixels)]):
        with pytest.raises(ValueError, match=r"60,000.*at most 500 times the other"):
            picture.digest()
    assert shown(np.zeros((20, 6000), np.uint8))[0].shape == (20, 6000, 3)
