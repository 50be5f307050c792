import tomllib

import pytest
from factories import REPOSITORY_ROOT

import taxograft


@pytest.mark.parametrize("name", taxograft.__all__)
def test_public_name_resolves_to_a_documented_callable(name):
    value = getattr(taxograft, name)
    assert callable(value)
    assert value.__doc__
    assert name in dir(taxograft)


def test_no_submodule_shadows_a_public_name():
    # Importing a submodule binds its name on the package, which would hide the lazily imported name.
    submodule_names = {
        path.stem for path in REPOSITORY_ROOT.iterdir() if path.is_dir() or path.suffix == ".py"
    }
    assert "jobs" in submodule_names
    assert not submodule_names & set(taxograft.__all__)


def test_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'completion'"):
        _ = taxograft.completion


def test_version_matches_pyproject():
    pyproject = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    assert taxograft.__version__ == pyproject["project"]["version"]
