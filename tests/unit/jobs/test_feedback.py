"""The resolution of `--feedback` and `--previous` against a taxonomy."""

import shutil
from types import SimpleNamespace

import pytest
from decisions import apply_rows, make_decision, make_merge, save_text, write_decisions
from factories import make_embedding_table

from taxograft import InputError, ReadOptions, read_taxonomy
from taxograft.jobs.stages.feedback import compute_feedback_fingerprint, read_feedback
from taxograft.model.completion_model import build_model_spec
from taxograft.model.config import Config
from taxograft.model.feedback import Feedback

SPEC = build_model_spec(Config())
PATHS = ["Men", "Men > Tops", "Men > Tops > Tees", "Men > Tops > Polos", "Women", "Women > Tops"]


class Shop:
    """A path list with or without ids, and decisions on it."""

    def __init__(self, directory, has_ids):
        self.directory = directory
        self.ids = {path: f"00{index + 1}" if has_ids else path for index, path in enumerate(PATHS)}
        lines = [f"{self.ids[path]} - {path}" if has_ids else path for path in PATHS]
        self.file = save_text(directory, "shop.txt", "\n".join(lines) + "\n")
        self.file_count = 0

    def make_row(self, name, parent_path, child_name="", **cells):
        child_id = self.ids[f"{parent_path} > {child_name}"] if child_name else ""
        return make_decision(name, self.ids[parent_path], parent_path, child_id, child_name, **cells)

    def write_file(self, *rows):
        self.file_count += 1
        return shutil.move(write_decisions(self.directory, rows), self.directory / f"{self.file_count}.csv")

    def make_mixed_rows(self):
        return [
            self.make_row("Shirts", "Men > Tops", "Polos"),
            make_decision("Oxfords", decision="family", new_parent_id="Shirts"),
            self.make_row("Tees", "Women > Tops"),
            self.make_row("Tees", "Men > Tops", decision="reject"),
            self.make_row("Capes", "Men > Tops", "Polos", decision="reject"),
        ]


@pytest.fixture(params=[True, False], ids=["ids", "paths"])
def shop(request, tmp_path):
    return Shop(tmp_path, request.param)


def resolve_feedback(taxonomy_file, files=(), previous=None, model=None):
    """Return the inputs, and by name: the accepted and rejected (parent path, child name), and the applied path."""
    taxonomy = read_taxonomy(taxonomy_file)
    inputs = read_feedback(taxonomy, SPEC, files, previous, ReadOptions(), model)

    def format_path(concept_id):
        return concept_id and taxonomy.format_path(taxonomy.node_by_id[concept_id])

    def describe_positions(positions):
        return [
            (format_path(parent), child and format_path(child).split(" > ")[-1])
            for parent, child in positions
        ]

    return inputs, {
        name: (describe_positions(accepted), describe_positions(rejected), format_path(applied_id))
        for name, (accepted, rejected, applied_id) in zip(inputs.concepts.names, inputs.decisions)
    }


UNAPPLIED = {
    "Shirts": ([("Men > Tops", "Polos")], [], None),
    "Oxfords": ([("Men > Tops", None)], [], None),
    "Tees": ([("Women > Tops", None)], [("Men > Tops", None)], None),
    "Capes": ([], [("Men > Tops", "Polos")], None),
}
APPLIED = UNAPPLIED | {
    "Shirts": (*UNAPPLIED["Shirts"][:2], "Men > Tops > Shirts"),
    "Oxfords": (*UNAPPLIED["Oxfords"][:2], "Men > Tops > Shirts > Oxfords"),
    "Tees": (*UNAPPLIED["Tees"][:2], "Women > Tops > Tees"),
}


def test_decisions_give_the_same_examples_before_and_after_apply(shop):
    rows = shop.make_mixed_rows()
    decisions_file = shop.write_file(*rows)
    inputs, decisions = resolve_feedback(shop.file, decisions_file)
    assert decisions == UNAPPLIED
    assert {sentence.text for sentence in inputs.new_sentences} == {"Shirts", "Oxfords", "Capes"}

    applied_inputs, decisions = resolve_feedback(apply_rows(shop.file, rows), [decisions_file])
    assert decisions == APPLIED
    assert inputs.warnings == applied_inputs.warnings == []
    assert compute_feedback_fingerprint(inputs) != compute_feedback_fingerprint(applied_inputs)


def test_auto_accepted_rows_are_not_examples(shop):
    decisions_file = shop.write_file(
        shop.make_row("Shirts", "Men > Tops", auto_accepted="TRUE"),
        make_decision("Oxfords", decision="family", new_parent_id="Shirts"),
    )
    assert resolve_feedback(shop.file, decisions_file)[1] == {"Oxfords": UNAPPLIED["Oxfords"]}


def test_stored_feedback_is_resolved_again_in_a_newer_taxonomy(shop):
    rows, taxonomy = shop.make_mixed_rows(), read_taxonomy(shop.file)
    inputs, _ = resolve_feedback(shop.file, shop.write_file(*rows))
    feedback = Feedback(inputs.concepts, inputs.decisions, make_embedding_table(SPEC, taxonomy))
    model = SimpleNamespace(taxonomy=taxonomy, feedback=feedback)
    assert resolve_feedback(apply_rows(shop.file, rows), model=model)[1] == APPLIED


def test_previous_release_gives_the_examples_of_its_applied_decisions(shop):
    newer_file = apply_rows(shop.file, shop.make_mixed_rows())
    inputs, decisions = resolve_feedback(newer_file, previous=shop.file)
    assert decisions == {name: (accepted, [], path) for name, (accepted, _, path) in APPLIED.items() if path}
    assert inputs.new_sentences == []
    assert "--previous has no effect" in resolve_feedback(shop.file, previous=newer_file)[0].warnings[0]
    with pytest.raises(InputError, match="two releases of one taxonomy"):
        resolve_feedback(shop.file, previous=save_text(shop.directory, "other.txt", "A > B\nC > D\nE > F\n"))


def test_rejections_accumulate_and_later_files_override(shop):
    first_file = shop.write_file(
        shop.make_row("Capes", "Men", decision="reject"),
        shop.make_row("Vests", "Men", decision="reject"),
        shop.make_row("Belts", "Men"),
    )
    second_file = shop.write_file(
        shop.make_row("capes", "Women", decision="reject"),
        shop.make_row("Vests", "Men"),
        shop.make_row("Belts", "Men", decision="reject"),
    )
    assert resolve_feedback(shop.file, [first_file, second_file])[1] == {
        "capes": ([], [("Men", None), ("Women", None)], None),
        "Vests": ([("Men", None)], [], None),
        "Belts": ([], [("Men", None)], None),
    }


def test_parent_from_an_earlier_round_or_a_merge_stands_for_an_existing_concept(shop):
    first_rows = [shop.make_row("Shirts", "Men > Tops")]
    newer_file = apply_rows(shop.file, first_rows)
    newer = read_taxonomy(newer_file)
    shirts_id = newer.concepts.ids[newer.find_node("Shirts")]
    second_file = shop.write_file(
        make_decision("Oxfords", shirts_id, "Men > Tops > Shirts"),
        make_merge("Ladies", shop.ids["Women"]),
        make_decision("Skirts", decision="family", new_parent_id="Ladies"),
    )
    for taxonomy_file in shop.file, newer_file:
        _, decisions = resolve_feedback(taxonomy_file, [shop.write_file(*first_rows), second_file])
        assert decisions["Oxfords"] == ([("Men > Tops", None)], [], None)
        assert decisions["Skirts"] == ([("Women", None)], [], None)


def test_stale_decisions_are_counted_and_reused_ids_are_not_trusted(shop):
    decisions_file = shop.write_file(
        make_decision("Boots", shop.ids["Men"], "Kids > Shoes"),
        make_decision("Clogs", "404", "Kids", decision="reject"),
        make_decision("Vests", "6", "Women > Tops"),
        make_decision("Capes", decision="reject"),
        make_decision("Garden", decision="reject", rank="1"),
    )
    inputs, decisions = resolve_feedback(shop.file, decisions_file)
    assert decisions == {"Vests": ([("Women > Tops", None)], [], None), "Garden": ([], [(None, None)], None)}
    assert inputs.get_metadata()["feedback"]["unresolved"] == 2
    assert "1 rejected row(s) name no position" in inputs.warnings[0]
    assert inputs.warnings[1].startswith("2 decision(s) refer to a concept that is not in the taxonomy")
