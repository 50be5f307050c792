"""Completes a model's settings from the language of its taxonomy."""

from ...model.config import MULTILINGUAL_ENCODER, Config, FeatureRankerSettings
from ...model.text.language import ENGLISH, detect_language
from ...taxonomy.taxonomy import Taxonomy
from ..progress import ProgressReporter


def select_language_settings(config: Config, taxonomy: Taxonomy, progress: ProgressReporter) -> Config:
    """Return `config` with `network.language` and the encoder for it, unless the user set them, and log both.

    TaxoEnrich's networks have no such setting. The paper's presets name their own encoder, and are returned unchanged.
    """
    network = config.network
    is_encoder_explicit = "encoder" in config.model_fields_set
    if isinstance(network, FeatureRankerSettings):
        language = network.language or detect_language(taxonomy.concepts)
        network = network.model_copy(update={"language": language})
    elif is_encoder_explicit:
        return config
    else:
        language = detect_language(taxonomy.concepts)
    encoder = config.encoder if is_encoder_explicit or language == ENGLISH else MULTILINGUAL_ENCODER
    progress.log_info(f"Language: {language}. Encoder: {encoder}")
    return config.model_copy(update={"encoder": encoder, "network": network})
