"""Sentences, encoders, networks, ranking and the saved model, as single-device code."""
