"""The chapter on words."""

from probebook_book.chapters.words.checks import check
from probebook_book.chapters.words.settings import WordsSettings
from probebook_book.runner.chapter import Chapter, NamedRun

WORDS = Chapter("words", WordsSettings, {"words-ewt": NamedRun()}, None, check, shown="words-ewt")
