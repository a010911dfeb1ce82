"""The atlas: many concepts in several models, and how often a linear probe is enough."""
