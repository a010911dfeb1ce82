"""The images that train the backbone, and those that fit, validate and test the heads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probebook_book.chapters.readability.settings import ReadabilitySettings
from probebook_book.datasets.images import Images, load_images


def split_images(settings: ReadabilitySettings, download: bool = True) -> dict[str, Images]:
    """The backbone's images, the heads' share of those, the withheld ones and the test images."""
    train, test = (load_images(settings.dataset, part, download) for part in ("train", "test"))
    rng = np.random.default_rng(settings.seed)
    train = train[rng.permutation(len(train))]
    backbone = train[settings.n_validation :][: settings.n_train]
    return {
        "train": backbone,
        "fit": backbone[: settings.n_fit],
        "validation": train[: settings.n_validation],
        "test": test[np.sort(rng.permutation(len(test))[: settings.n_test])],
    }


@dataclass(frozen=True)
class Splits:
    """The parts of ``split_images``, which are loaded when one is first asked for."""

    settings: ReadabilitySettings

    @cached_property
    def parts(self) -> dict[str, Images]:
        """All of them, by name."""
        return split_images(self.settings)

    def __getitem__(self, part: str) -> Images:
        return self.parts[part]
