import pytest

from taxograft.taxonomy.formats.loader import load_taxonomy
from taxograft.taxonomy.formats.options import ReadOptions


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes to a file in `tmp_path`, and returns its path."""

    def write_file(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write_file


@pytest.fixture
def load_paths():
    """Return a function that loads a taxonomy, and returns each concept's path by id."""

    def load_paths(path, **options):
        taxonomy = load_taxonomy(path, ReadOptions(**options)).taxonomy
        return {
            concept_id: taxonomy.format_path(node) for node, concept_id in enumerate(taxonomy.concepts.ids)
        }

    return load_paths
