"""The rulings on the three sources."""
