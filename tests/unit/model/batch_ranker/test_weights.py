from dataclasses import replace

from factories import REPOSITORY_ROOT

from taxograft.core.storage_path import StoragePath
from taxograft.model.batch_ranker.weights import load_pretrained_weights
from taxograft.model.serialization import load_model, save_model


def test_model_stores_its_own_weights_and_earlier_formats_have_none(tmp_path):
    model = load_model(StoragePath.from_uri(REPOSITORY_ROOT / "tests/fixtures/completion_models/3-corpus"))
    assert model.batch_weights is None
    weights = replace(load_pretrained_weights(), confidence={"bias": 1.5})
    save_model(replace(model, batch_weights=weights), StoragePath.from_uri(tmp_path))
    assert load_model(StoragePath.from_uri(tmp_path)).batch_weights == weights
