"""Seeded property tests: in every row format, `apply` makes the decided changes and preserves all other cells."""

import csv
import gzip
import random

import openpyxl
import pyarrow.parquet as pq
import pytest
from decisions import make_decision, make_merge, make_move, save_table, write_decisions

from taxograft.jobs.apply import apply
from taxograft.taxonomy.formats.loader import load_taxonomy

SEEDS = range(2)
NOTES = ["007", "1.10", 'say "hi"', "a,b;c", "two\nlines", "Crème"]
DEPTH = 9
LEVELS = [f"Level {level + 1}" for level in range(DEPTH)]

# The header of each layout, and the cells of a concept from its ids and its names, both from the top level down.
TABLE_LAYOUTS = {
    "by-id": (["id", "parent_id", "name"], lambda ids, names: [ids[-1], "".join(ids[-2:-1]), names[-1]]),
    "by-name": (["name", "parent"], lambda ids, names: [names[-1], "".join(names[-2:-1])]),
    "by-path": (["name", "parent_path"], lambda ids, names: [names[-1], "/".join(names[:-1])]),
    "paths": (["id", "path"], lambda ids, names: [ids[-1], " > ".join(names)]),
    "levels": (LEVELS, lambda ids, names: names),
    "tiers": (["id", "parent", *LEVELS], lambda ids, names: [ids[-1], "".join(ids[-2:-1]), *names]),
    "ancestors": (["name", *LEVELS], lambda ids, names: [names[-1], *names[:-1]]),
    "outline": (LEVELS, lambda ids, names: [""] * (len(names) - 1) + names[-1:]),
    "staircase": (
        ["name", *(f"{level} Code" for level in LEVELS)],
        lambda ids, names: [names[-1], *[""] * (len(ids) - 1), ids[-1]],
    ),
}
TEXT_LAYOUTS = {
    "paths.txt": lambda ids, names: " > ".join(names),
    "paths.txt.gz": lambda ids, names: f"{ids[-1]} - {' > '.join(names)}",
    "tabs.txt": lambda ids, names: "\t" * (len(names) - 1) + names[-1],
    "headings.md": lambda ids, names: (
        ("#" * len(names) if len(names) < 3 else "  " * (len(names) - 3) + "-") + f" {names[-1]}"
    ),
}
TABLE_FORMS = [f"{layout}.{suffix}" for layout in TABLE_LAYOUTS for suffix in ("csv", "xlsx", "parquet")]


def get_path(parent_by_name, name):
    return [*get_path(parent_by_name, parent_by_name[name]), name] if name else []


def save_tree(parent_by_name, path, generator):
    name_paths = sorted(get_path(parent_by_name, name) for name in parent_by_name)
    concepts = [([f"k{name[-1]}" for name in names], names) for names in name_paths]
    if path.name in TEXT_LAYOUTS:
        content = "".join(TEXT_LAYOUTS[path.name](*concept) + "\r\n" for concept in concepts).encode()
        path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
        return
    header, format_cells = TABLE_LAYOUTS[path.stem]
    rows = [format_cells(*concept) for concept in concepts]
    # Without spare level columns, a deeper path needs a new one.
    column_count = max(map(len, rows))
    padded_rows = [cells + [""] * (column_count - len(cells)) for cells in rows]
    notes = [f"{names[-1]}: {generator.choice(NOTES)}" for names in name_paths]
    save_table(
        [
            [*header[:column_count], "description"],
            *([*cells, note] for cells, note in zip(padded_rows, notes)),
        ],
        path,
    )


def read_notes(path):
    """Return the description cells, read without the project's code."""
    if path.suffix == ".parquet":
        return sorted(filter(None, pq.read_table(path)["description"].to_pylist()))
    if path.suffix == ".xlsx":
        header, *rows = openpyxl.load_workbook(path).active.values
    else:
        with path.open(newline="") as stream:
            header, *rows = csv.reader(stream)
    return sorted(filter(None, (cells[header.index("description")] for cells in rows)))


def build_decisions(parent_by_name, id_by_name, generator):
    """Return a move or some insertions, and apply them to `parent_by_name`."""
    names = list(parent_by_name)
    if generator.random() < 0.5:
        child = generator.choice(names)
        parent_by_name[child] = generator.choice(
            [name for name in ["", *names] if child not in get_path(parent_by_name, name)]
        )
        return [make_move(id_by_name[child], id_by_name[parent_by_name[child]])]
    rows = []
    for new_name, parent in zip(['New, "one"', "Größe"], generator.sample(["", *names], 2)):
        child = generator.choice(["", *(name for name in names if parent_by_name[name] == parent)])
        rows.append(make_decision(new_name, id_by_name[parent], child_id=id_by_name[child], child_name=child))
        parent_by_name |= {new_name: parent} | ({child: new_name} if child else {})
    return rows


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("form", [*TABLE_FORMS, *TEXT_LAYOUTS])
def test_apply_changes_only_what_is_decided(tmp_path, form, seed):
    generator, source = random.Random(f"{form} {seed}"), tmp_path / form
    parent_by_name = {"Name a": "", "Name b": "Name a", "Name c": "", "Name d": "Name b"}
    for letter in "efgh":
        parent_by_name[f"Name {letter}"] = generator.choice(list(parent_by_name))
    save_tree(parent_by_name, source, generator)
    concepts = load_taxonomy(source).taxonomy.concepts
    id_by_name = dict(zip(concepts.names, concepts.ids)) | {"": ""}

    unchanged_path = tmp_path / f"same-{form}"
    apply(source, write_decisions(tmp_path, [make_decision("New", decision="reject")]), unchanged_path)
    assert unchanged_path.read_bytes() == source.read_bytes()

    rows = build_decisions(parent_by_name, id_by_name, generator)
    target = generator.choice(concepts.names)
    if form in TABLE_FORMS:
        rows.append(make_merge("Alias", id_by_name[target]))
    output_path = tmp_path / f"out-{form}"
    apply(source, write_decisions(tmp_path, rows), output_path)
    result = load_taxonomy(output_path).taxonomy
    expected_paths = [" > ".join(get_path(parent_by_name, name)) for name in parent_by_name]
    assert sorted(map(result.format_path, range(len(result)))) == sorted(expected_paths)
    if form in TABLE_FORMS:
        assert read_notes(output_path) == read_notes(source)
        assert [
            name for name, synonyms in zip(result.concepts.names, result.concepts.synonyms) if synonyms
        ] == [target]
