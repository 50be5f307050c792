"""Matches items to the existing concepts of a taxonomy."""
