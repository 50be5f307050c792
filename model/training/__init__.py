"""Single-device parts of training: datasets, folds, batch order and training state."""
