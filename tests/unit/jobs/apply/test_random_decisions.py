"""Seeded property tests: in every format, `apply` makes the decided changes and no others."""

import difflib
import json
import random

import pytest
import rdflib
import yaml
from decisions import apply_rows, list_paths, make_decision, make_merge, make_move, save_table

from taxograft.taxonomy.formats.loader import load_taxonomy

TABLE_FORMS = """by-id.csv by-id.tsv by-id.xlsx by-id.parquet by-name.csv by-path.csv edges.tsv levels.csv levels.xlsx
leaves.csv outline.csv outline.xlsx paths.txt ids-paths.txt coded.csv indented.txt""".split()  # noqa: SIM905
NAME_ONLY_FORMS = ["mapping.json", "mapping.yml", "lists.json", "lists.yml", "research.terms"]
RECORD_FORMS = """by-id.json by-id.jsonl flat.yml keyed.json nested.json nested.yml flow.yml unnumbered.json
wrapped.json child-ids.json child-ids.yml both-ways.json""".split()  # noqa: SIM905
ONTOLOGY_FORMS = """ontology.obo skos.ttl skos.nt skos.rdf skos.jsonld nested-skos.rdf framed.jsonld classes.ttl
classes.rdf classes.jsonld""".split()  # noqa: SIM905
SPECIAL_NAMES = ["<script>", "'tis", 'Crème, "brûlée"', "5% {x=1} ! off", "home; NA", "No", "a: #b"]
FORMULA_NAMES = ["=1+1", "-5%", "@home"]
SEEDS = range(3)
pytestmark = pytest.mark.filterwarnings("ignore:ConjunctiveGraph is deprecated")
RDF_SYNTAXES = {".ttl": "turtle", ".nt": "nt", ".rdf": "xml", ".jsonld": "json-ld"}


class RandomTree:
    """Ten concepts. A path is a tuple of names from the top level down."""

    def __init__(self, generator):
        self.parent_by_name = {"c0": "", "c1": "c0", "c2": "", "c3": "c2"}
        for index in range(4, 10):
            self.parent_by_name[f"c{index}"] = generator.choice(list(self.parent_by_name))
        self.paths = sorted(map(self.get_path, self.parent_by_name))
        self.ids = {path: number for number, path in enumerate(self.paths, 101)} | {(): None}

    def get_path(self, name):
        return (*self.get_path(self.parent_by_name[name]), name) if name else ()

    def format_paths(self):
        return sorted(" > ".join(self.get_path(name)) for name in self.parent_by_name)

    def list_children(self, parent):
        return [path for path in self.paths if path[:-1] == parent]


def build_tables(tree):
    paths, ids = tree.paths, tree.ids
    levels = [f"Level {level + 1}" for level in range(max(map(len, paths)))]
    leaves = [path for path in paths if not tree.list_children(path)]
    return {
        "by-id": [["id", "parent_id", "name"], *([ids[path], ids[path[:-1]], path[-1]] for path in paths)],
        "by-name": [["name", "parent"], *([path[-1], ("Home", *path)[-2]] for path in paths)],
        "by-path": [["name", "path"], *([path[-1], "/".join(path[:-1])] for path in sorted(paths, key=len))],
        "edges": [["parent", "child"], *(path[-2:] for path in paths if len(path) > 1)],
        "levels": [["id", *levels], *([ids[path], *path] for path in paths)],
        "coded": [
            [header for level in levels for header in (f"{level} ID", level)],
            *(
                [cell for end, name in enumerate(path, 1) for cell in (ids[path[:end]], name)]
                for path in leaves
            ),
        ],
        "leaves": [levels, *leaves],
        "outline": [levels, *([""] * (len(path) - 1) + [path[-1]] for path in paths)],
    }


def build_texts(tree):
    paths, ids = tree.paths, tree.ids
    return {
        "paths": "\n".join(map(" > ".join, paths)),
        "ids-paths": "# Version 1\n" + "".join(f"{ids[path]} - {' > '.join(path)}\n" for path in paths),
        "indented": "".join(f"{'  ' * len(path)}- {path[-1]}\n" for path in paths),
        "ontology": "\n".join(
            f"[Term]\nid: X:{ids[path]}\nname: {path[-1]}\n"
            + (f"is_a: X:{ids[path[:-1]]}\n" if path[1:] else "")
            for path in paths
        ),
        "research": "".join(f"{ids[path]}\t{path[-1]}||{ids[path]}\n" for path in paths),
    }


def build_documents(tree):
    paths, ids = tree.paths, tree.ids

    def nest_records(parent, build_fields):
        return [
            build_fields(path) | {"children": nest_records(path, build_fields)}
            for path in tree.list_children(parent)
        ]

    def build_mapping(parent):
        return {path[-1]: build_mapping(path) for path in tree.list_children(parent)}

    def build_list(parent):
        return [
            {path[-1]: items} if (items := build_list(path)) else path[-1]
            for path in tree.list_children(parent)
        ]

    def build_fields(path):
        return {"id": ids[path], "name": path[-1], "rate": 0.5}

    def list_child_ids(path):
        return [ids[child] for child in tree.list_children(path)]

    def frame_concepts(parent):
        return [
            {"id": f"http://x.org/c{ids[path]}", "type": "Concept", "prefLabel": {"en": path[-1]}}
            | ({"narrower": frame_concepts(path)} if tree.list_children(path) else {})
            for path in tree.list_children(parent)
        ]

    context = {
        "@vocab": str(rdflib.SKOS),
        "id": "@id",
        "type": "@type",
        "prefLabel": {"@container": "@language"},
    }
    return {
        "flat": [build_fields(path) | {"parent_id": ids[path[:-1]]} for path in paths],
        "keyed": {str(ids[path]): {"name": path[-1], "parent_id": ids[path[:-1]]} for path in paths},
        "nested": {"version": 1, "categories": nest_records((), build_fields)},
        "flow": nest_records((), build_fields),
        "unnumbered": nest_records((), lambda path: {"name": path[-1]}),
        "wrapped": nest_records((), lambda path: {"category": build_fields(path)}),
        "mapping": build_mapping(()),
        "lists": build_list(()),
        "child-ids": [build_fields(path) | {"children": list_child_ids(path)} for path in paths],
        "both-ways": [
            build_fields(path) | {"parent_id": ids[path[:-1]], "child_ids": list_child_ids(path)}
            for path in paths
        ],
        "framed": {
            "@context": context,
            "id": "http://x.org/s",
            "type": "ConceptScheme",
            "hasTopConcept": frame_concepts(()),
        },
    }


def build_graph(tree, is_skos):
    graph, namespace, skos = rdflib.Graph(), rdflib.Namespace("http://x.org/c"), rdflib.SKOS
    for path in tree.paths:
        node, parent = namespace[str(tree.ids[path])], namespace[str(tree.ids[path[:-1]])]
        graph.add((node, rdflib.RDF.type, skos.Concept if is_skos else rdflib.OWL.Class))
        graph.add(
            (node, skos.prefLabel if is_skos else rdflib.RDFS.label, rdflib.Literal(path[-1], lang="en"))
        )
        if path[1:]:
            graph.add((parent, skos.narrower, node) if is_skos else (node, rdflib.RDFS.subClassOf, parent))
    return graph


def save_tree(tree, path):
    """Write `tree` in the layout that the stem of `path` names, and the syntax that its suffix names."""
    if rows := build_tables(tree).get(path.stem):
        save_table(rows, path)
    elif text := build_texts(tree).get(path.stem):
        path.write_text(text)
        edges = (f"{tree.ids[child[:-1]]}\t{tree.ids[child]}\n" for child in tree.paths if child[1:])
        path.with_suffix(".taxo").write_text("".join(edges))
    elif (document := build_documents(tree).get(path.stem)) and path.suffix == ".yml":
        path.write_text(yaml.safe_dump(document, sort_keys=False, default_flow_style=path.stem == "flow"))
    elif document:
        path.write_text(json.dumps(document, indent=2))
    else:
        syntax = "pretty-xml" if path.stem == "nested-skos" else RDF_SYNTAXES[path.suffix]
        build_graph(tree, "skos" in path.stem).serialize(path, format=syntax, encoding="utf-8")


def prepare_input(tmp_path, form, seed):
    """Return the random generator, the tree, its file, and each concept's id by name."""
    generator = random.Random(f"{form} {seed}")
    tree, source = RandomTree(generator), tmp_path / form
    save_tree(tree, source)
    assert list_paths(source) == tree.format_paths()
    concepts = load_taxonomy(source).taxonomy.concepts
    return generator, tree, source, dict(zip(concepts.names, concepts.ids)) | {"": ""}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("form", [*TABLE_FORMS, *NAME_ONLY_FORMS, *RECORD_FORMS, *ONTOLOGY_FORMS])
def test_random_insertions_give_expected_tree(tmp_path, form, seed):
    generator, tree, source, id_by_name = prepare_input(tmp_path, form, seed)
    names = SPECIAL_NAMES if form in TABLE_FORMS else SPECIAL_NAMES + FORMULA_NAMES
    rows, new_parents = [], {}
    for name in generator.sample(names, generator.randrange(1, 5)):
        parent = new_parents[name] = generator.choice(list(id_by_name))
        descendants = [
            descendant
            for descendant in tree.parent_by_name
            if parent in ("", *tree.get_path(descendant)[:-1]) and descendant not in new_parents
        ]
        children = generator.sample(descendants, min(len(descendants), generator.randrange(3)))
        parent_path = " > ".join(tree.get_path(parent))
        rows += [
            make_decision(name, id_by_name[parent], parent_path, id_by_name[child], child)
            for child in children or [""]
        ]
        new_parents |= dict.fromkeys(children, name)
    new_parents["grandchild"] = rows[0]["query_name"]
    rows.insert(0, make_decision("grandchild", decision="family", new_parent_id=new_parents["grandchild"]))
    tree.parent_by_name |= new_parents
    assert list_paths(apply_rows(source, rows)) == tree.format_paths()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("form", [*NAME_ONLY_FORMS, *RECORD_FORMS, *ONTOLOGY_FORMS])
def test_random_move_gives_expected_tree(tmp_path, form, seed):
    generator, tree, source, id_by_name = prepare_input(tmp_path, form, seed)
    child = generator.choice(list(tree.parent_by_name))
    parent = generator.choice([name for name in id_by_name if child not in tree.get_path(name)])
    tree.parent_by_name[child] = parent
    assert (
        list_paths(apply_rows(source, [make_move(id_by_name[child], id_by_name[parent])]))
        == tree.format_paths()
    )


@pytest.mark.parametrize("form", [*RECORD_FORMS, *ONTOLOGY_FORMS])
def test_synonyms_of_additions_and_merges_read_back(tmp_path, form):
    generator, tree, source, id_by_name = prepare_input(tmp_path, form, 0)
    target = generator.choice(list(tree.parent_by_name))
    rows = [
        make_merge("Alias", id_by_name[target]),
        make_decision("Spam", id_by_name["c1"], query_synonyms='tinned "meat" | Frühstücksfleisch'),
    ]
    concepts = load_taxonomy(apply_rows(source, rows)).taxonomy.concepts
    synonyms_by_name = {
        name: sorted(synonyms) for name, synonyms in zip(concepts.names, concepts.synonyms) if synonyms
    }
    assert synonyms_by_name == {target: ["Alias"], "Spam": ["Frühstücksfleisch", 'tinned "meat"']}


@pytest.mark.parametrize("form", [*NAME_ONLY_FORMS, *RECORD_FORMS, *ONTOLOGY_FORMS])
def test_no_decision_changes_no_byte_and_new_leaf_removes_at_most_two_lines(tmp_path, form):
    generator, _, source, id_by_name = prepare_input(tmp_path, form, 0)
    row = make_decision("New", id_by_name[generator.choice(list(id_by_name))])
    unchanged_path = apply_rows(source, [row | {"decision": "reject"}], source.with_stem("unchanged"))
    assert unchanged_path.read_bytes() == source.read_bytes()

    for path in tmp_path.glob("again.*"):
        path.unlink()
    diff = difflib.ndiff(source.read_text().splitlines(), apply_rows(source, [row]).read_text().splitlines())
    assert sum(line.startswith("- ") for line in diff) <= 2
