"""The book's own code: its chapters, their runner, the site and the scorecard."""
