import numpy as np
import pytest
import torch
import transformers
from PIL import ExifTags, Image

from probebook import extract_images
from probebook.backbones import images, resumption
from probebook.backbones.loading import ModelError
from probebook.backbones.pictures import check_images

PIXELS = np.random.default_rng(0).integers(256, size=(5, 20, 28, 3), dtype=np.uint8)
RGB, GREY = PIXELS[0], PIXELS[0, :, :, 0]
BLOCKS = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
VIT = BLOCKS | {"intermediate_size": 16, "image_size": 16, "patch_size": 4}
TEXT = BLOCKS | {"intermediate_size": 16, "vocab_size": 9, "bos_token_id": 1, "eos_token_id": 2}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
SIZES = {
    "vit": VIT,
    "dinov2": VIT,
    "vit_mae": VIT,
    "ijepa": VIT,
    "clip": {"vision_config": VIT, "text_config": TEXT},
    "siglip": {"vision_config": VIT, "text_config": TEXT},
    "resnet": STAGES | {"embedding_size": 8},
    "swin": {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2},
}


@pytest.fixture
def vision(build):
    processor = transformers.ViTImageProcessor(size=16, image_mean=0.3, image_std=0.2)
    return lambda model_type: build(model_type, SIZES[model_type], processor)


@torch.no_grad()
def one_at_a_time(folder, pixels, **changes):
    """For each image, its layers as (positions, width)."""
    network = transformers.AutoModel.from_pretrained(folder, **changes)
    network = getattr(network, "vision_model", network)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    for image in map(Image.fromarray, pixels):
        output = network(**processor(image, return_tensors="pt"), output_hidden_states=True)
        states = [*output.hidden_states[:-1], output.last_hidden_state]
        yield [(s[0].flatten(1).T if s.ndim == 4 else s[0]).numpy() for s in states]


def padded(vector):
    return np.pad(vector, (0, 16 - len(vector)))


@pytest.mark.parametrize("model_type", SIZES)
def test_the_class_token_is_pooled_if_there_is_one_and_else_the_mean(vision, model_type):
    folder, changes = vision(model_type), {"mask_ratio": 0.0} if model_type == "vit_mae" else {}
    states = list(one_at_a_time(folder, PIXELS, **changes))
    first, mean, most = (
        np.array([[padded(pool(layer)) for layer in each] for each in states])
        for pool in (lambda s: s[0], lambda s: s.mean(0), lambda s: s.max(0))
    )
    class_token = model_type in ("vit", "dinov2", "vit_mae", "clip")
    ours = extract_images(PIXELS, folder, batch_size=3)
    assert (ours.dtype, ours.shape) == (np.float32, (5, 3, 16))
    np.testing.assert_allclose(ours, first if class_token else mean, atol=1e-4)
    np.testing.assert_allclose(extract_images(PIXELS, folder, pooling="max"), most, atol=1e-4)
    if not class_token:
        with pytest.raises(ValueError, match="no class token"):
            extract_images(PIXELS, folder, pooling="first")


def test_a_narrow_layer_by_itself_has_its_own_width(vision):
    folder = vision("resnet")
    narrow = extract_images(PIXELS, folder, [1])
    assert narrow.shape == (5, 1, 8)
    assert (narrow == extract_images(PIXELS, folder)[:, 1:2, :8]).all()


def test_images_that_keep_their_sizes_do_not_share_a_batch(build):
    folder = build("resnet", SIZES["resnet"], transformers.ViTImageProcessor(do_resize=False))
    given = [RGB, RGB[:12], RGB[:, :9]]
    expected = [layers[-1].mean(0) for layers in one_at_a_time(folder, given)]
    np.testing.assert_allclose(extract_images(given, folder, [-1])[:, 0], expected, atol=1e-4)


@pytest.mark.hub
def test_a_real_model_gives_its_class_tokens():
    name = "facebook/dinov2-small"
    expected = [[layer[0] for layer in each] for each in one_at_a_time(name, PIXELS[:2])]
    np.testing.assert_allclose(extract_images(PIXELS[:2], name), expected, atol=1e-3, rtol=1e-4)


def test_an_image_is_known_by_its_content_and_a_stopped_run_resumes(vision, tmp_path, monkeypatch):
    folder, calls, compute = vision("vit"), [], images.compute_images
    monkeypatch.setattr(resumption, "SHARD_SIZE", 2)
    monkeypatch.setattr(
        images, "compute_images", lambda new, *rest: calls.append(len(new)) or compute(new, *rest)
    )
    files = [tmp_path / f"{number}.png" for number in range(5)]
    for file, pixels in zip(files, PIXELS, strict=True):
        Image.fromarray(pixels).save(file)
    files[4].write_bytes(files[4].read_bytes()[:300])
    with pytest.raises(ValueError, match=r"images\[4\], .*4\.png, cannot be read as an image"):
        extract_images(files, folder)
    Image.fromarray(PIXELS[4]).save(files[4])
    from_files = extract_images(files, folder)
    files[0].write_bytes(files[3].read_bytes())
    assert (extract_images(map(str, files[:2]), folder) == from_files[[3, 1]]).all()
    assert calls == [2, 2, 1, 1]
    from_memory = extract_images([*PIXELS, Image.fromarray(RGB)], folder)
    np.testing.assert_allclose(from_memory, from_files[[0, 1, 2, 3, 4, 0]], atol=1e-6)
    assert calls[4:] == [2, 2, 1]
    assert not np.allclose(extract_images(files[1:], folder, random_seed=1), from_files[1:])


def three(grey):
    return np.stack([grey] * 3, axis=-1)


def palette(**info):
    image = Image.fromarray(GREY % 3).convert("P")
    image.putpalette([255, 0, 0, 0, 255, 0, 0, 0, 255])
    image.info |= info
    return image


def turned():
    image, exif = Image.fromarray(np.rot90(RGB)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.info["exif"] = exif.tobytes()
    return image


PRIMARIES = (255 * np.eye(3, dtype=int))[GREY % 3]
ON_WHITE = RGB * (three(GREY) / 255) + 255 - three(GREY)
AS_SHOWN = {
    "grey.png": (Image.fromarray(GREY), three(GREY)),
    "one-bit.png": (Image.fromarray(GREY > 99), 255 * three(GREY > 99)),
    "16-bit.png": (Image.fromarray(GREY.astype(np.uint16) * 257), three(GREY)),
    "16-bit.pgm": (Image.fromarray(GREY.astype(np.uint16) * 257), three(GREY)),
    "palette.gif": (palette(), PRIMARIES),
    "holes.png": (palette(transparency=0), np.where(three(GREY % 3), PRIMARIES, 255)),
    "alpha.png": (Image.fromarray(np.dstack([RGB, GREY])), ON_WHITE),
    "grey-alpha.png": (Image.fromarray(np.dstack([RGB[..., 1], GREY])), three(ON_WHITE[..., 1])),
    "ink.tiff": (Image.fromarray(RGB).convert("CMYK"), RGB),
    "turned.png": (turned(), RGB),
    "turned.tiff": (turned(), RGB),
    "turned.webp": (turned(), RGB),
}


@pytest.mark.parametrize("name", AS_SHOWN)
def test_a_file_is_read_as_a_viewer_shows_it(name, tmp_path):
    image, expected = AS_SHOWN[name]
    image.save(tmp_path / name, lossless=True, **image.info)
    with Image.open(tmp_path / name) as opened:
        for picture in check_images([tmp_path / name, opened, image]):
            np.testing.assert_allclose(np.asarray(picture.shown()), expected, atol=1)


def test_arrays_may_be_grey_or_transparent():
    arrays = GREY, GREY[..., None], np.dstack([RGB, GREY])
    for array, expected in zip(arrays, (three(GREY), three(GREY), ON_WHITE), strict=True):
        (picture,) = check_images(array[None])
        np.testing.assert_allclose(np.asarray(picture.shown()), expected, atol=1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("cat.png", "not one image"),
        (RGB, "not one image"),
        (GREY[..., None], "not one image"),
        ([], "images is empty"),
        ([RGB, None], r"images\[1\] is a NoneType"),
        ([RGB / 255], r"images\[0\] holds float64"),
        (PIXELS.transpose(0, 3, 1, 2), r"images\[0\] has the shape \(3, 20, 28\)"),
        ([RGB, "absent.png"], r"images\[1\], absent.png, cannot be read"),
        ([__file__], r"images\[0\], .*test_images.py, cannot be read"),
        ([Image.fromarray(GREY.astype(np.int32))], "no fixed range"),
    ],
)
def test_a_bad_image_is_named(vision, given, message):
    with pytest.raises(ValueError, match=message):
        extract_images(given, vision("vit"))


def test_a_text_model_is_refused(tiny_models):
    with pytest.raises(ModelError, match="image processor"):
        extract_images(PIXELS, tiny_models["distilbert"])
