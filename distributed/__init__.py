"""Runs the stages of `taxograft.model` and `taxograft.relations` on Ray workers."""
