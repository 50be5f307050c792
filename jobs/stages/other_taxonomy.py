"""Checks a taxonomy that `suggest --taxonomy` gives to a model that was trained on another."""

from dataclasses import replace

from ...model.completion_model import CompletionModel
from ...model.postprocessing.validation_report import ValidationReport
from ...model.text.language import detect_language
from ...model.text.token_coverage import TokenCoverageChecker
from ...taxonomy.releases import are_releases_of_one_taxonomy
from ...taxonomy.taxonomy import Taxonomy
from ..progress import ProgressReporter
from .training_inputs import validate_concept_count

OTHER_RELEASE_NOTE = (
    "Measured on the release of this taxonomy that the model was trained on, not on this one."
)


def validate_other_taxonomy(
    model: CompletionModel, taxonomy: Taxonomy, taxonomy_name: str, progress: ProgressReporter
) -> ValidationReport:
    """Check `taxonomy` as training would, and return what may be reported about the accuracy of `model` on it."""
    if taxonomy.fingerprint == model.taxonomy.fingerprint:
        return model.validation_report
    validate_concept_count(taxonomy, taxonomy_name, "rank positions in")
    TokenCoverageChecker(model.encoder).validate_coverage(taxonomy.concepts, taxonomy_name)
    if are_releases_of_one_taxonomy(model.taxonomy, taxonomy):
        progress.log_info(
            f"The model was trained, and its accuracy measured, on another release of {taxonomy_name}."
        )
        return replace(model.validation_report, note=OTHER_RELEASE_NOTE)
    progress.log_warning(
        f"The model was trained on a different taxonomy than {taxonomy_name}, so its accuracy on this one is "
        "unknown, and its confidences may be wrong. Train on this taxonomy to measure it."
    )
    if (language := detect_language(taxonomy.concepts)) != detect_language(model.taxonomy.concepts):
        progress.log_warning(
            f"{taxonomy_name} is in another language ({language}) than the model's taxonomy."
        )
    return ValidationReport()
