"""Readers and writers of taxonomy files and of files of new concepts."""
