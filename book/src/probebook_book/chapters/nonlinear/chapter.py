"""The five experiments. They are cheap, so their run has only tables, and no records."""

from probebook_book.chapters.nonlinear.checks import check
from probebook_book.runner.chapter import Chapter, NamedRun

NONLINEAR = Chapter("nonlinear", runs={"nonlinear": NamedRun()}, checks=check)
