"""Sentences, text encoders, and the tables and caches of their embeddings."""
