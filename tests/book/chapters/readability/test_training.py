"""The training on the chapter's page, with a tiny network."""

from dataclasses import replace

import numpy as np
import pytest

from probebook.storage import sealed
from probebook.storage.locations import cache_folder
from probebook_book.chapters.readability import splits
from probebook_book.chapters.readability.records import checkpoint_file
from probebook_book.chapters.readability.training import BOOK_METHOD
from probebook_book.compact_vit import vit
from probebook_book.datasets.images import Images, load_images
from probebook_book.runner.checkpoints import Checkpoints
from probebook_book.runner.code import fingerprint

SHAPE = "image_size=32, patch_size=4, width=64, blocks=4, attention_heads=4"
TINY = "image_size=16, patch_size=8, width=16, blocks=2, attention_heads=2"
RECIPE = {"epochs": 4, "checkpoints": "0,1,2,3,4", "learning_rate": 0.01}


@pytest.fixture
def tiny(chapter):
    """The page, once it has trained."""

    def edit(cell):
        return cell.replace(SHAPE, TINY)

    return lambda **given: chapter("training", edit, **RECIPE | given)


@pytest.fixture
def trained_on(tiny, monkeypatch):
    def trained_on(images):
        monkeypatch.setattr(splits, "split_images", lambda _: {"train": images, "fit": images})
        return tiny()

    return trained_on


@pytest.fixture
def saved(monkeypatch):
    """The epochs that go to the cache."""
    epochs, save = [], Checkpoints.save
    monkeypatch.setattr(Checkpoints, "save", lambda *a: epochs.append(a[1]) or save(*a))
    return epochs


def weights(page):
    return [page["run"].files[checkpoint_file(epoch)] for epoch in page["settings"].checkpoints]


def test_it_learns_digits_but_not_shuffled_labels(trained_on):
    digits = load_images("mnist-sample", "test")
    shuffled = replace(digits, labels=np.random.default_rng(0).permutation(digits.labels))
    assert trained_on(digits)["training"]["accuracy"].iloc[-1] > 0.4
    assert trained_on(shuffled)["training"]["accuracy"].iloc[-1] < 0.2


def test_it_learns_a_label_that_only_colour_shows(trained_on):
    labels = np.arange(120) % 3
    pixels = np.zeros((120, 16, 16, 3), np.uint8)
    pixels[np.arange(120), :, :, labels] = 200
    page = trained_on(Images(pixels, labels, np.arange(120)))
    assert page["training"]["accuracy"].iloc[-1] == 1
    assert page["features"](4, "fit").shape == (120, 16)


def test_a_stopped_training_resumes_to_the_same_weights(tiny, saved, tmp_path, monkeypatch):
    expected, write = weights(tiny()), sealed.write

    def stop_at_epoch_3(path, content):
        if path.stem == "epoch-003":
            raise KeyboardInterrupt
        return write(path, content)

    monkeypatch.setenv("PROBEBOOK_CACHE", str(tmp_path / "other"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sealed, "write", stop_at_epoch_3)
        tiny()
    saved.clear()
    assert weights(tiny()) == expected and saved == [3, 4]
    assert weights(tiny(seed=1))[0] != expected[0]


def test_a_damaged_checkpoint_is_trained_again(tiny, saved):
    first = tiny()
    first["run"].forget()
    next(cache_folder().rglob("epoch-002.*")).write_bytes(b"damaged")
    with pytest.warns(UserWarning, match="damaged"):
        assert weights(tiny()) == weights(first)
    assert saved == [0, 1, 2, 3, 4, 2]


def test_only_the_books_own_training_takes_up_a_released_cache(chapter, saved):
    page = chapter("training")
    assert fingerprint(page["train"]) == BOOK_METHOD
    (folder,) = (cache_folder() / "vit").iterdir()
    assert folder.name == "63d33ab0daae73fb9aa4"  # as the last release names it for these settings

    def on_the_fitting_images(cell):
        return cell.replace('device = images["train"]', 'device = images["fit"]')

    first, second = (chapter("training", on_the_fitting_images, n_fit=n) for n in (100, 110))
    assert saved == [0, 1] * 3 and weights(page) != weights(first) != weights(second)


def test_features_do_not_depend_on_the_batch(tiny):
    page = tiny()
    state, pixels = page["run"].arrays(checkpoint_file(1)), page["images"]["test"].pixels
    alone = vit.embed(state, page["SHAPE"], pixels[150:151])
    np.testing.assert_allclose(alone[0], page["features"](1, "test")[150], atol=1e-5)
