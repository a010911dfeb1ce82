"""The primer on paired tests and conformal sets."""
