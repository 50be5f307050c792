"""Dependency paths from a corpus, and models of the relation between two words."""
