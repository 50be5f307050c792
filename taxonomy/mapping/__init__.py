"""Mappings from items to existing concepts: their table, their review, and their export."""
