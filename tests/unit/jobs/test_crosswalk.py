import csv

import pytest
from decisions import save_text
from rdflib import SKOS, Graph, Literal, URIRef

import taxograft
from taxograft import InputError
from taxograft.cli.app import app

HEADER = "query_id,query_name,source_path,concept_id,decision\n"
REVIEWED = HEADER + (
    "s 1,Couches,Home,7,exact\n"
    "s 1,Couches,Home,7,exact\n"
    "s 1,Couches,Home,8,reject\n"
    "s2,'=Woks,,http://example.com/c/9,Broad\n"
    "s3,Pans,,9,\n"
    "s4,Vouchers,,,accept\n"
    "s5,Mugs,,3,yes\n"
)


def test_csv_has_each_accepted_pair_once_and_escapes_formulas(tmp_path):
    taxograft.crosswalk(save_text(tmp_path, "reviewed.csv", REVIEWED), tmp_path / "crosswalk.csv")
    with (tmp_path / "crosswalk.csv").open(encoding="utf-8-sig") as stream:
        assert list(csv.reader(stream)) == [
            ["source_id", "source_name", "source_path", "relation", "concept_id", "concept_path"],
            ["s 1", "Couches", "Home", "skos:exactMatch", "7", ""],
            ["s2", "'=Woks", "", "skos:broadMatch", "http://example.com/c/9", ""],
            ["s4", "Vouchers", "", "none", "", ""],
            ["s5", "Mugs", "", "skos:closeMatch", "3", ""],
        ]


@pytest.mark.parametrize("suffix", [".ttl", ".rdf", ".nt", ".jsonld"])
def test_skos_has_the_mapping_properties(tmp_path, suffix):
    output_file, reviewed_file = (
        tmp_path / f"crosswalk{suffix}",
        save_text(tmp_path, "reviewed.csv", REVIEWED),
    )
    arguments = ["crosswalk", reviewed_file, "--out", output_file, "--source-base", "https://example.com/s/"]
    app([*map(str, arguments)], standalone_mode=False)
    graph = Graph().parse(output_file)
    assert {tuple(map(str, triple)) for triple in graph if triple[1].endswith("Match")} == {
        ("https://example.com/s/s%201", str(SKOS.exactMatch), "urn:target:7"),
        ("https://example.com/s/s2", str(SKOS.broadMatch), "http://example.com/c/9"),
        ("https://example.com/s/s5", str(SKOS.closeMatch), "urn:target:3"),
    }
    assert graph.value(URIRef("https://example.com/s/s2"), SKOS.prefLabel) == Literal("=Woks")


@pytest.mark.parametrize(
    ("text", "output_name", "message"),
    [
        (REVIEWED, "reviewed.csv", "exists"),
        (REVIEWED, "out.xlsx", "must end with"),
        (HEADER + "a,Woks,,1,\n", "out.csv", "no reviewed match"),
        (HEADER + "a,Woks,,1,reject\n", "out.csv", "only rejections"),
        (HEADER + "a,Woks,,1,maybe\n", "out.csv", "'maybe' is not a decision"),
        (HEADER + "a,,,1,accept\n", "out.csv", "no name"),
        (HEADER + "a,Woks,,1,accept\na,Woks,,1,reject\n", "out.csv", "contradicts"),
        (HEADER + "a,Woks,,1,accept\na,Woks,,,none\n", "out.csv", "contradicts"),
        (HEADER + "a,Woks,,1,accept\na,Pans,,2,accept\n", "out.csv", "contradicts"),
        ("query_id,query_name,rank,concept_id,confidence\na,Woks,1,1,0.5\n", "out.csv", "not reviewed"),
        ("name,parent_id\nWoks,1\n", "out.csv", "no column 'concept_id'"),
    ],
)
def test_invalid_input_raises_input_error_and_writes_nothing(tmp_path, text, output_name, message):
    reviewed_file = save_text(tmp_path, "reviewed.csv", text)
    with pytest.raises(InputError, match=message):
        taxograft.crosswalk(reviewed_file, tmp_path / output_name)
    assert list(tmp_path.iterdir()) == [reviewed_file]
