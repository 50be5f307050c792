"""Taxonomies in tables: header detection, column mapping, parent resolution and row edits."""
