import pytest
from factories import TINY_FEATURE_RANKER_CONFIG, TINY_TAXOENRICH_CONFIG

from taxograft.model.completion_model import build_model_spec
from taxograft.model.config import PRESETS


@pytest.mark.parametrize(
    ("config", "expected_capabilities"),
    [
        (
            TINY_FEATURE_RANKER_CONFIG,
            {"untrained_ranking", "corpus_features", "reranking", "intra_batch_search"},
        ),
        (PRESETS["cosine"], {"untrained_ranking", "intra_batch_search"}),
        (TINY_TAXOENRICH_CONFIG, set()),
    ],
    ids=["feature_ranker", "cosine", "taxoenrich"],
)
def test_model_spec_declares_capabilities(config, expected_capabilities):
    spec = build_model_spec(config)
    capabilities = {
        "untrained_ranking": spec.supports_untrained_ranking,
        "corpus_features": spec.supports_corpus_features,
        "reranking": spec.supports_reranking,
        "intra_batch_search": spec.supports_intra_batch_search,
    }
    assert {name for name, is_supported in capabilities.items() if is_supported} == expected_capabilities
