"""What the chapters' rows of the scorecard share."""
