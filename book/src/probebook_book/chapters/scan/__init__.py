"""The chapter that runs a scan. The scan itself is ``probebook.scanning``."""
