"""Selects the size of the reranker and the amount of its training from the device."""

from ..config import DEFAULT_ENCODER, Config

_SMALL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_GPU_BUDGET = {"frozen_share": 0.17, "cross_nodes": 12, "max_queries": 40_000}
_CPU_BUDGET = {"frozen_share": 0.34, "cross_nodes": 8, "max_queries": 12_000}


def apply_device_budget(config: Config, has_gpu: bool) -> Config:
    """Return `config` with a value for each `tuning` setting that the user left to the device."""
    settings = config.tuning
    assert settings
    budget = _GPU_BUDGET if has_gpu else _CPU_BUDGET
    values = {name: value for name, value in budget.items() if getattr(settings, name) is None}
    # The small encoder is English, so it replaces only the default encoder.
    uses_small_encoder = not has_gpu and config.encoder == DEFAULT_ENCODER
    cross_encoder = settings.cross_encoder or (_SMALL_ENCODER if uses_small_encoder else config.encoder)
    return config.model_copy(
        update={"tuning": settings.model_copy(update=values | {"cross_encoder": cross_encoder})}
    )
