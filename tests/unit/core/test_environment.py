import os

import pytest

from taxograft.core.environment import override_environment


def test_override_environment_restores_all_variables_after_an_error(monkeypatch):
    monkeypatch.setenv("TAXOGRAFT_OVERRIDDEN", "original")
    monkeypatch.setenv("TAXOGRAFT_DELETED", "original")
    original = dict(os.environ)
    overrides = {"TAXOGRAFT_OVERRIDDEN": "new", "TAXOGRAFT_ADDED": "new"}
    with pytest.raises(RuntimeError), override_environment(overrides):
        assert overrides.items() <= os.environ.items()
        del os.environ["TAXOGRAFT_DELETED"]
        os.environ["TAXOGRAFT_SET_IN_BODY"] = "new"
        raise RuntimeError
    assert dict(os.environ) == original
