"""The graph, its positions, holdout splits, metrics and file formats. No torch, no Ray."""
