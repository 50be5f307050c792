"""Layers, losses and tensor operations that several architectures share."""
