"""Temporary changes to this process's environment variables."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set `variables` in `os.environ`, and restore the whole environment on exit.

    Variables that the body sets are reverted too: `ray.init` exports some that would misconfigure a later call.
    """
    original = dict(os.environ)
    try:
        os.environ.update(variables)
        yield
    finally:
        for name in os.environ.keys() - original.keys():
            del os.environ[name]
        os.environ.update(original)
