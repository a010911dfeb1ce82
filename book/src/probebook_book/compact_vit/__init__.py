"""The small vision transformer that the book trains for itself."""
