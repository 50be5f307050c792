"""The user's constraints on suggestions."""

from dataclasses import dataclass

from ..core.errors import InputError

MAX_TOP_K = 10_000


@dataclass(frozen=True)
class Placement:
    """How many positions to suggest for each query, and which positions are allowed."""

    top_k: int = 10
    leaves_only: bool = False
    """Suggest no position that reparents an existing concept."""
    within: tuple[str, ...] = ()
    """The only subtrees to search, each given by the id, path or name of its root."""
    exclude: tuple[str, ...] = ()
    """Subtrees to skip, given in the same way."""
    min_confidence: float = 0.0

    def __post_init__(self) -> None:
        if not 1 <= self.top_k <= MAX_TOP_K:
            raise InputError(f"--top-k must be from 1 to {MAX_TOP_K:,}, not {self.top_k}.")
        if not 0 <= self.min_confidence <= 1:
            raise InputError(f"--min-confidence must be from 0 to 1, not {self.min_confidence}.")


MATCH_PLACEMENT = Placement(top_k=5)
"""The default of `match`, for which the fields constrain concepts, and `leaves_only` allows only leaves."""
