"""Data-parallel training with Ray Train and DeepSpeed."""
