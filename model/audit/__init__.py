"""Finds the concepts whose parent in the taxonomy is probably wrong."""
