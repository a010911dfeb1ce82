"""The chapter that audits a worked example, or a reader's file."""

from probebook.auditing.settings import AuditSettings
from probebook_book.runner.chapter import Chapter

AUDIT = Chapter("audit", AuditSettings)
