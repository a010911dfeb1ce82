"""The chapter on linear readability, and the run on DINOv2 that it also shows."""

from probebook_book.chapters.readability.backbones import FURTHER_SEEDS, slim
from probebook_book.chapters.readability.checks import check
from probebook_book.chapters.readability.dinov2 import checks as dinov2
from probebook_book.chapters.readability.settings import ReadabilitySettings
from probebook_book.runner.chapter import Chapter, NamedRun

RUNS = {
    **{
        f"readability-{each}": NamedRun({"dataset": each})
        for each in ("mnist", "fashion-mnist", "cifar10")
    },
    **{
        f"readability-mnist-seeds/{seed}": NamedRun({"seed": seed}, keep=slim)
        for seed in FURTHER_SEEDS
    },
    "readability-dinov2": NamedRun(folder="dinov2"),
}
READABILITY = Chapter(
    "readability", ReadabilitySettings, RUNS, None, check, shown="readability-mnist"
)
DINOV2 = Chapter("dinov2", checks=dinov2.check)
