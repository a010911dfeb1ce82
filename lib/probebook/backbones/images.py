"""Pool a vision model's hidden states into features, shard by shard through the cache."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import torch

from probebook.backbones.feature_cache import Wanted, open_cache
from probebook.backbones.hooks import Inputs, States
from probebook.backbones.image_model import ImageModel, open_image_model
from probebook.backbones.pictures import ImageLike, Picture, check_images, common_bits
from probebook.backbones.pooling import pool
from probebook.backbones.reader import Reader
from probebook.backbones.recipe import IMAGE_POOLINGS
from probebook.backbones.records import Features, new_records
from probebook.backbones.resumption import check_layers, through_cache

_MOST_DECODERS = 8  # threads


def extract_images(
    images: Iterable[ImageLike],
    model: str | Path,
    layers: Sequence[int] | None = None,
    *,
    pooling: str | None = None,
    bits: int | None = None,
    random_seed: int | None = None,
    device: str = "auto",
    batch_size: int | None = None,
    scheduler: str | None = None,
    precision: str = "float32",
    revision: str | None = None,
) -> np.ndarray:
    """Pass images through a frozen vision model, and pool each layer's states into features.

    An image is read as a viewer shows it: upright, in colour, and on white where it is
    transparent. The model's own preprocessing follows. Features are cached by the image's content.

    Parameters
    ----------
    images : n paths, PIL images, or uint8 arrays or tensors
        An array is (height, width), or (height, width, channels) with 1, 3 or 4 channels. One
        array of n such images will do. A tensor may have its channels first.
    model : str or Path
        A name on the Hugging Face Hub, or a folder. Of a model such as CLIP, the vision part.
    layers : list of int, optional
        All by default; negative ones count from the end. A transformer's layer 0 is its patch
        embedding, and the last layer is the last hidden state as transformers returns it. A model
        built in stages, such as a ResNet, has the layers that it reports as hidden states.
    pooling : str, optional
        ``"first"`` is the class token, and the default if the model has one. Otherwise the default
        is ``"mean"``, which like ``"max"`` is taken over all positions.
    bits : int, optional
        How many bits the values of 16-bit images fill: 8, 10, 12, 14 or 16. By default the fewest
        that hold all of these images. Give it if you embed one data set in several calls.
    random_seed : int, optional
        Gives the model untrained weights, with the same architecture.
    device, batch_size, scheduler, precision, revision
        As for :func:`extract`.

    Returns
    -------
    float32 array (n, layers, width)
        If the chosen layers differ in width, as a ResNet's do, the narrower ones end in zeros.

    Examples
    --------
    >>> import numpy as np
    >>> from probebook import extract_images
    >>> pixels = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    >>> extract_images(pixels, "facebook/dinov2-small", layers=[6, 12]).shape
    (2, 2, 384)
    """
    opened = open_image_model(model, random_seed, revision=revision)
    chosen = check_layers(opened, layers)
    reader = Reader.of(
        opened, device, batch_size, scheduler, pooling=pooling, bits=bits, precision=precision
    )
    Z = encode_images(images, reader, chosen).select(str(reader.recipe.pooling), chosen)
    width = max(opened.anatomy.widths[layer] for layer in chosen)
    return np.ascontiguousarray(Z[:, :, :width])


def encode_images(images: Iterable[ImageLike], reader: Reader, wanted: Wanted = None) -> Features:
    """Compute what the cache lacks of the ``wanted`` layers, by default of all."""
    pictures, recipe, model = check_images(images), reader.recipe, reader.model
    bits = 16 if recipe.verbatim else int(recipe.bits or common_bits(pictures) or 16)
    pictures = [replace(each, bits=bits, heeds_white=not recipe.verbatim) for each in pictures]
    # One PIL image may be given twice, and two threads must not load it at once.
    distinct = {id(each.source): each for each in pictures}
    with _decoders() as threads:
        digests = dict(zip(distinct, threads.map(Picture.digest, distinct.values()), strict=True))
    names = [digests[id(each.source)] for each in pictures]
    cache = open_cache(
        reader, names, wanted, len(names), len(IMAGE_POOLINGS), images=model.preprocessing
    )
    return through_cache(cache, pictures, compute_images, unit="image")


def compute_images(
    pictures: list[Picture], reader: Reader, depth: int, progress: Callable[[int], object] = int
) -> np.ndarray:
    """One record for each image, as wide as the model's widest layer."""
    model, anatomy, forward = reader.model, reader.model.anatomy, reader.forward_pass(depth)
    start, count, kept = time.perf_counter(), len(pictures), reader.keeps(depth)
    poolings, width = kept.among(IMAGE_POOLINGS), reader.width
    pooled = np.zeros((count, len(poolings), len(kept.layers), width), np.float32)

    def read(rows: slice, states: States) -> None:
        found = []
        for layer in kept.layers:
            state = states[layer].movedim(1, -1) if anatomy.channels_first[layer] else states[layer]
            each = pool(state.flatten(1, -2), poolings)
            found.append(torch.nn.functional.pad(each, (0, width - anatomy.widths[layer])))
        pooled[rows] = torch.stack(found, dim=2).cpu().numpy()

    # Images of different sizes would be padded, and so come to depend on their batch.
    most = reader.batch_size if anatomy.one_size else 1
    size = forward.batch_size(anatomy.positions, depth * width, most)
    batches = [slice(first, min(first + size, count)) for first in range(0, count, size)]
    with _decoders() as threads:
        in_order = _decoded_ahead([pictures[rows] for rows in batches], model, threads)

        def prepare(rows: slice) -> Inputs:
            """Passes that run side by side each decode their own images."""
            if forward.passes == 1:
                return next(in_order)
            return model.prepare([picture.shown() for picture in pictures[rows]])

        forward.run(batches, prepare, read, depth, lambda rows: progress(rows.stop - rows.start))
    return new_records(pooled, (time.perf_counter() - start) / count)


def _decoders() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(_MOST_DECODERS, joblib.cpu_count()))


def _decoded_ahead(
    batches: list[list[Picture]], model: ImageModel, threads: ThreadPoolExecutor
) -> Iterator[Inputs]:
    """Each batch's inputs. While one is in use, the ``threads`` prepare the images of the next."""

    def prepared(picture: Picture) -> Inputs:
        return model.prepare([picture.shown()])

    ahead = threads.map(prepared, batches[0])
    for following in [*batches[1:], []]:
        images, ahead = list(ahead), threads.map(prepared, following)
        yield {name: torch.cat([each[name] for each in images]) for name in images[0]}
