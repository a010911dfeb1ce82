"""The chapter on interventions."""

from probebook_book.chapters.interventions.checks import check
from probebook_book.chapters.interventions.settings import InterventionsSettings
from probebook_book.runner.chapter import Chapter, NamedRun

INTERVENTIONS = Chapter(
    "interventions",
    InterventionsSettings,
    {"interventions-sst": NamedRun()},
    None,
    check,
    shown="interventions-sst",
)
