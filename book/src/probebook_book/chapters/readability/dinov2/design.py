"""The model, the images and the file names of the DINOv2 run."""

from dataclasses import dataclass
from functools import cached_property

from probebook_book.chapters.readability.settings import ReadabilitySettings
from probebook_book.chapters.readability.splits import split_images
from probebook_book.datasets.images import Images

NAME, KIND = "readability-dinov2", "dinov2"  # in data/, and as config.json's "chapter"
ROUNDING = "rounding.csv"
LINEAR_HEAD = "logistic"


@dataclass(frozen=True)
class Design:
    """The run's settings. The first ``n_float32`` test images are also passed in float32."""

    model: str = "facebook/dinov2-small"
    revision: str | None = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
    precision: str = "bfloat16"
    dataset: str = "cifar10"
    n_fit: int = 45_000
    n_validation: int = 5_000
    n_test: int = 10_000
    n_float32: int = 500
    seed: int = 43
    margin: float = 0.002

    @cached_property
    def images(self) -> dict[str, Images]:
        """The parts of ``split``, which are loaded when they are first asked for."""
        return self.split()

    def split(self, download: bool = True) -> dict[str, Images]:
        """The fitting, validation and test images, drawn as for the compact transformer."""
        names = ("dataset", "n_fit", "n_validation", "n_test", "seed")
        given = {name: getattr(self, name) for name in names} | {"n_train": self.n_fit}
        parts = split_images(ReadabilitySettings.model_validate(given), download)
        return {part: parts[part] for part in ("fit", "validation", "test")}


def probe_name(layer: int, head: str) -> str:
    """A probe's column in the predictions, and the prefix of its weights."""
    return f"layer{layer}.{head}"
