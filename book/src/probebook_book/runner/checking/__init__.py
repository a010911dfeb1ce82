"""What the chapters' checks for ``probebook verify`` share."""
