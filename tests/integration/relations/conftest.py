import pytest
from word_pairs import SENTENCES

import taxograft


@pytest.fixture(scope="session")
def path_store_directory(tmp_path_factory):
    """The paths of a corpus that states every `hyper` and `coord` relation of the synthetic dataset."""
    directory = tmp_path_factory.mktemp("paths")
    (directory / "corpus.txt").write_text("\n".join([*SENTENCES, "Dogs are animals."]))
    taxograft.extract_paths(directory / "corpus.txt", directory / "out")
    return directory / "out"
