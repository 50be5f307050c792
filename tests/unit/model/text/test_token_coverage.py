from taxograft.model.text.token_coverage import TokenCoverageChecker
from taxograft.taxonomy.concepts import Concepts


def test_english_encoder_does_not_support_other_scripts(encoder_source):
    names = ["Crème brûlée", "Велосипеды", "冷蔵庫・掃除機", "Bikes", "β-blocker", "🚲🚲", "Größe"]
    assert TokenCoverageChecker(encoder_source).find_unsupported_concepts(Concepts.from_names(names)) == [
        1,
        2,
        5,
    ]
