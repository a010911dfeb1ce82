"""The chapter that scans a worked example, or a reader's file."""

from probebook.scanning.settings import ScanSettings
from probebook_book.runner.chapter import Chapter

SCAN = Chapter("scan", ScanSettings)
