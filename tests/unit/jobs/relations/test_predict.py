from contextlib import nullcontext

import pytest
from factories import REPOSITORY_ROOT
from word_pairs import TRIPLES

from taxograft import InputError, predict_relations
from taxograft.core.executor import LocalExecutor
from taxograft.jobs.relations import classification

FIXTURES = REPOSITORY_ROOT / "tests" / "fixtures" / "relation_models"


class ReversingExecutor(LocalExecutor):
    """Completes shards last to first."""

    def map_shards(self, create_processor, shards, stage_name):
        return super().map_shards(create_processor, shards[::-1], stage_name)


def test_predictions_are_in_input_order_across_blocks_and_windows(tmp_path, monkeypatch):
    model_directory, pairs_file = FIXTURES / "3-lexnet-aug-rep", tmp_path / "pairs.tsv"
    pairs_file.write_text("".join("\t".join(triple) + "\n" for triple in TRIPLES[:23]))
    predict_relations(model_directory, pairs_file, tmp_path / "one-block.tsv")

    monkeypatch.setattr(classification, "PAIRS_PER_BLOCK", 2)
    monkeypatch.setattr(classification, "BLOCKS_PER_WORKER", 5)
    monkeypatch.setattr(classification, "open_executor", lambda *_, **__: nullcontext(ReversingExecutor()))
    assert predict_relations(model_directory, pairs_file, tmp_path / "many-blocks.tsv") == 23
    assert (tmp_path / "many-blocks.tsv").read_text() == (tmp_path / "one-block.tsv").read_text()


def test_terms_that_the_encoder_cannot_represent_cause_a_warning(tmp_path, capsys):
    (tmp_path / "pairs.tsv").write_text("собака\tживотное\ndog\tcat\n", encoding="utf-8")
    assert predict_relations(FIXTURES / "3-default", tmp_path / "pairs.tsv", tmp_path / "out.tsv") == 2
    assert "cannot read 2 of the terms" in capsys.readouterr().err


@pytest.mark.parametrize(("output_name", "message"), [("pairs.tsv", "is the input"), (".", "is a directory")])
def test_invalid_output_path_raises_input_error(tmp_path, output_name, message):
    (tmp_path / "pairs.tsv").write_text("dog\tcat\n")
    with pytest.raises(InputError, match=message):
        predict_relations(FIXTURES / "3-default", tmp_path / "pairs.tsv", tmp_path / output_name)
    assert (tmp_path / "pairs.tsv").read_text() == "dog\tcat\n"
