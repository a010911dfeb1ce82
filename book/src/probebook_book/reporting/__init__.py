"""How a chapter shows its findings."""
