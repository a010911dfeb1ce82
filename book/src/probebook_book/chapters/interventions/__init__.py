"""Decodable or used: erasing a concept inside DistilBERT, and how often that verdict is wrong."""
