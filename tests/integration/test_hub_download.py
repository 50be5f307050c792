from factories import SMALL_ENCODER
from huggingface_hub import constants

from taxograft.model.text.encoder_source import EncoderSource


def test_encoder_downloads_into_empty_cache_with_very_long_hub_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    directory = EncoderSource.from_name(SMALL_ENCODER).get_local_directory()
    assert directory.is_relative_to(tmp_path)
    assert (directory / "model.safetensors").stat().st_size > 0
