"""Turns ranked positions into suggestions: confidences, duplicates, intra-batch parents and output rows."""
