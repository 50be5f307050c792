from dataclasses import replace

import numpy as np
import pytest
from factories import TINY_FEATURE_RANKER_CONFIG as CONFIG
from ranking_cases import FULL_TAXONOMY, SPLIT

from taxograft.core.executor import LocalExecutor
from taxograft.core.storage_path import StoragePath
from taxograft.model.feature_ranker import concept_index
from taxograft.model.feature_ranker.concept_index import (
    StoredConceptIndex,
    compute_index_key,
    submit_concept_index,
)


def build_index(taxonomy=FULL_TAXONOMY, settings=CONFIG.network, seed=0, stored_index=None):
    return submit_concept_index(LocalExecutor(), taxonomy, settings, seed, stored_index).get_result()


def assert_indexes_equal(actual, expected):
    for name in ("sampled_parents", "sentence_keys", "text_features"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), strict=True)
    np.testing.assert_array_equal(actual.terms.terms, expected.terms.terms, strict=True)
    np.testing.assert_array_equal(
        actual.terms.weights.toarray(), expected.terms.weights.toarray(), strict=True
    )


@pytest.fixture
def stored_index(tmp_path):
    stored_index = StoredConceptIndex(
        StoragePath.from_uri(tmp_path), compute_index_key(FULL_TAXONOMY, CONFIG.network, 0)
    )
    stored_index.write_index(build_index())
    return stored_index


def test_index_does_not_depend_on_shard_size(monkeypatch):
    expected = build_index()
    monkeypatch.setattr(concept_index, "_CONCEPTS_PER_SHARD", 7)
    assert_indexes_equal(build_index(), expected)


def test_stored_index_is_read_instead_of_built_and_equals_the_built_one(stored_index):
    assert build_index(stored_index=stored_index) is stored_index.index
    assert_indexes_equal(stored_index.index, build_index())


@pytest.mark.parametrize(
    "arguments",
    [
        {"taxonomy": SPLIT.taxonomy},
        {
            "taxonomy": replace(
                FULL_TAXONOMY,
                concepts=replace(FULL_TAXONOMY.concepts, names=FULL_TAXONOMY.concepts.names[::-1]),
            )
        },
        {"settings": CONFIG.network.model_copy(update={"language": "de"})},
        {"settings": CONFIG.network.model_copy(update={"context_ancestors": 5})},
        {"seed": 1},
    ],
    ids=["graph", "text", "language", "context", "seed"],
)
def test_stored_index_of_other_inputs_is_ignored(stored_index, arguments):
    assert build_index(**arguments, stored_index=stored_index) is not stored_index.index
