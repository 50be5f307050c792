"""A per-process cache of the most recently used model, because loading one takes seconds."""

from collections.abc import Callable, Hashable

from .device import get_current_gpu


class SingleEntryCache[T]:
    """Unlike `lru_cache(maxsize=1)`, it releases the old value before it loads the next."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, T] = {}

    def get_or_load(self, key: Hashable, load: Callable[[], T]) -> T:
        """Return the value cached for `key` on the current GPU, calling `load` on a miss."""
        device_key = (key, get_current_gpu())
        if device_key not in self._entries:
            self.clear()
            self._entries[device_key] = load()
        return self._entries[device_key]

    def clear(self) -> None:
        """Release the cached value."""
        self._entries.clear()
