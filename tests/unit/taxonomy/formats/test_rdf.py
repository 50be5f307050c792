import gzip
import json

import pytest
import rdflib
from decisions import apply_rows, list_paths, make_decision, make_merge, make_move

from taxograft.core.errors import InputError
from taxograft.taxonomy.formats.loader import load_taxonomy

PREFIXES = """@prefix : <http://x.org/> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix xl: <http://www.w3.org/2008/05/skos-xl#> .
@prefix iso: <http://purl.org/iso25964/skos-thes#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
"""
SKOS = (
    PREFIXES
    + """:scheme a skos:ConceptScheme; skos:prefLabel "Scheme"@en; skos:hasTopConcept :food .
:food a skos:Concept; skos:prefLabel "Food"@en, "Essen"@de; skos:narrower :tea .
:tea a skos:Concept; skos:prefLabel "Tea"@en, "Tee"@de; skos:altLabel "Cha"@en, "Tschai"@de;
    skos:definition "A drink"@en .
:chai a skos:Concept; skos:prefLabel "Chai"@en; skos:broader :tea, <http://elsewhere.org/drink> .
"""
)
RDF_XML_START = (
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
    'xmlns:skos="http://www.w3.org/2004/02/skos/core#">\n'
)
pytestmark = pytest.mark.filterwarnings("ignore:ConjunctiveGraph is deprecated")


@pytest.mark.parametrize(
    ("name", "syntax"),
    [("t.ttl", "turtle"), ("t.nt", "nt"), ("t.rdf", "xml"), ("t.jsonld", "json-ld"), ("t.json", "json-ld")],
)
def test_skos_is_read_in_each_syntax(write_file, name, syntax):
    source = write_file(name, rdflib.Graph().parse(data=SKOS).serialize(format=syntax))
    loaded = load_taxonomy(source)
    concepts, tea = loaded.taxonomy.concepts, loaded.taxonomy.node_by_id["http://x.org/tea"]
    assert list_paths(source) == ["Food", "Food > Tea", "Food > Tea > Chai"]
    assert (concepts.descriptions[tea], concepts.synonyms[tea]) == ("A drink", ["Cha"])
    assert "1 link(s)" in loaded.warnings[0]


def test_language_option_selects_labels(write_file, load_paths):
    path = write_file("t.ttl", SKOS)
    assert list(load_paths(path, language="DE").values()) == ["Essen", "Essen > Tee", "Essen > Tee > Chai"]
    with pytest.raises(InputError, match="--language with one of: en, de"):
        load_paths(path, language="fr")


def test_language_range_matches_regional_variants(write_file):
    text = ':a a skos:Concept; skos:prefLabel "Barva"@cs, "Colour"@en-GB; skos:altLabel "Color"@en-US, "Ton"@cs .'
    text += ':b a skos:Concept; skos:prefLabel "Red"@en; skos:definition "A hue"@en-AU; skos:broader :a .'
    concepts = load_taxonomy(write_file("t.ttl", PREFIXES + text)).taxonomy.concepts
    assert (concepts.names, concepts.descriptions, concepts.synonyms) == (
        ["Colour", "Red"],
        ["", "A hue"],
        [["Color"], []],
    )


def test_invalid_rdf_raises(write_file):
    with pytest.raises(InputError, match="not valid RDF"):
        load_taxonomy(write_file("t.ttl", SKOS + ":x :y"))
    with pytest.raises(InputError, match="is not RDF/XML"):
        load_taxonomy(write_file("t.xml", "<shop><item><id>1</id><name>A</name></item></shop>"))


@pytest.mark.parametrize(
    "statements",
    [
        ':a skos:prefLabel "A" . :b skos:prefLabel "B"; skos:broader :a .',
        ':T rdfs:subClassOf skos:Concept . :a a :T; rdfs:label "A" . :b a :T; rdfs:label "B"; iso:broaderGeneric :a .',
        ':has rdfs:subPropertyOf skos:narrower . :a skos:prefLabel "A"; :has :b . :b skos:prefLabel "B" .',
        ":a xl:prefLabel :la . :b xl:prefLabel :lb; skos:broader :a ."
        ':la xl:literalForm "A" . :lb xl:literalForm "B" .',
        ':a a owl:Class; rdfs:label "A"; rdfs:subClassOf owl:Thing . :b rdfs:label "B"; rdfs:subClassOf :a .',
        ":B rdfs:subClassOf :A .",
    ],
)
def test_variant_vocabulary_is_read_and_edited_with_its_own_predicates(write_file, statements):
    source = write_file("t.ttl", PREFIXES + statements)
    assert list_paths(source) == ["A", "A > B"]
    concepts = load_taxonomy(source).taxonomy.concepts
    ids = dict(zip(concepts.names, concepts.ids))
    output_path = apply_rows(source, [make_decision("N", ids["A"], child_id=ids["B"])])
    assert list_paths(output_path) == ["A", "A > N", "A > N > B"]
    predicates, new_predicates = (
        set(rdflib.Graph().parse(path).predicates()) for path in (source, output_path)
    )
    assert new_predicates - predicates <= {rdflib.RDF.type, rdflib.RDFS.label}


def test_restrictions_and_stubs_are_counted(write_file):
    text = """:hand a owl:Class; rdfs:label "hand"; rdfs:subClassOf :UBERON_0001 . :UBERON_0001 a owl:Class .
    :p rdfs:label "part of" .
    :thumb a owl:Class; rdfs:label "thumb"; rdfs:subClassOf [ owl:onProperty :p; owl:someValuesFrom :hand ] ."""
    loaded = load_taxonomy(write_file("t.ttl", PREFIXES + text))
    assert loaded.taxonomy.concepts.names == ["hand", "thumb"]
    assert loaded.warnings == [
        "1 class(es) without a label were left out; apply keeps them.",
        "1 link(s) of other kinds were left out (part of 1).",
    ]


def test_deprecated_concept_is_skipped_and_preserved(write_file):
    deprecated = ':c9 a skos:Concept; skos:prefLabel "Old"; skos:broader :c1; owl:deprecated true .\n'
    text = ':c1 a skos:Concept; skos:prefLabel "A" .\n:c2 a skos:Concept; skos:prefLabel "B"; skos:broader :c9 .\n'
    source = write_file("t.ttl", PREFIXES + deprecated + text)
    assert list_paths(source) == ["A", "A > B"]
    result = apply_rows(
        source, [make_decision("N", "http://x.org/c1", child_id="http://x.org/c2")]
    ).read_text()
    assert deprecated in result
    assert '"B"; skos:broader :c10 .' in result


def test_turtle_move_changes_only_links(write_file):
    text = '''@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
<#s> a skos:ConceptScheme ; skos:hasTopConcept <#1> ; <#see> <#7> .
<#1> a skos:Concept ; skos:prefLabel "A"@en ; <#n> 007, 1.50, "1"^^<http://www.w3.org/2001/XMLSchema#boolean> ;
    skos:narrower <#2>, # first
        <#3> ;
    skos:note """<#1> skos:narrower <#2> . # "not a comment"""" .
<#2> a skos:Concept ; skos:prefLabel "B"@en ; skos:inScheme <#s> ; skos:broader <#1> ; skos:notation "b" . # B
<#3> a skos:Concept ; skos:prefLabel "C"@en ; skos:broader <#1> ; <#x> [ <#y> ( <#2> ) ] .
'''
    rows = [make_decision('N "1"', "file:///#1", child_id="file:///#2", query_synonyms="M", notation="n")]
    assert apply_rows(write_file("t.ttl", text), rows).read_text() == (
        text.replace("<#2>, # first\n        <#3>", " # first\n<#3>").replace(
            "<#1> ; skos:notation", "<#8> ; skos:notation"
        )
        + r"""
<#8> a skos:Concept ;
    skos:prefLabel "N \"1\""@en ;
    skos:altLabel "M"@en ;
    skos:notation "n" ;
    skos:inScheme <#s> ;
    skos:broader <#1> ;
    skos:narrower <#2> .

<#1> skos:narrower <#8> .
"""
    )


def test_top_concept_statements_follow_moves(write_file):
    output_path = apply_rows(
        write_file("t.ttl", SKOS),
        [make_move("http://x.org/tea"), make_move("http://x.org/food", "http://x.org/tea")],
    )
    top_concepts = rdflib.Graph().parse(output_path).objects(None, rdflib.SKOS.hasTopConcept)
    assert list(map(str, top_concepts)) == ["http://x.org/tea"]


def test_rdf_xml_preserves_relative_iris_comments_and_encoding(write_file):
    text = f"""<?xml version="1.0" encoding="ISO-8859-1"?>
{RDF_XML_START}  <!-- Drinks -->
  <skos:Concept rdf:ID="c1">
    <skos:prefLabel>Drinks</skos:prefLabel>
  </skos:Concept>
  <skos:Concept rdf:about='#c2'>
    <skos:prefLabel>Tea</skos:prefLabel>
    <skos:broader rdf:resource="#c1" />
  </skos:Concept>
</rdf:RDF>
"""
    rows = [make_decision("Thé & <Co>", "file:///#c1", child_id="file:///#c2")]
    assert apply_rows(write_file("t.rdf", text), rows).read_text() == text.replace(
        '"#c1" />', '"#c3" />'
    ).replace(
        "</rdf:RDF>",
        '  <skos:Concept rdf:about="#c3">\n    <skos:prefLabel>Th&#233; &amp; &lt;Co&gt;</skos:prefLabel>\n'
        '    <skos:broader rdf:resource="#c1"/>\n  </skos:Concept>\n</rdf:RDF>',
    )


def test_annotated_subclass_axiom_is_not_moved(write_file):
    text = """:A a owl:Class . :B a owl:Class; rdfs:subClassOf :A .
    [] owl:annotatedSource :B; owl:annotatedProperty rdfs:subClassOf; owl:annotatedTarget :A ."""
    with pytest.raises(InputError, match="owl:Axiom annotates the link"):
        apply_rows(write_file("t.ttl", PREFIXES + text), [make_move("http://x.org/B")])


def test_json_ld_uses_terms_of_its_context(write_file):
    context = {
        "ex": "http://x.org/",
        "skos": str(rdflib.SKOS),
        "name": {"@id": "skos:prefLabel", "@language": "de"},
        "parent": {"@id": "skos:broader", "@type": "@id"},
    }
    nodes = [
        {"@id": "ex:c1", "@type": "skos:Concept", "name": "Essen"},
        {"@id": "ex:c2", "@type": "skos:Concept", "name": "Tee", "parent": "ex:c1"},
    ]
    source = write_file("t.jsonld", json.dumps({"@context": context, "@id": "ex:graph", "@graph": nodes}))
    rows = [
        make_decision("Getränke", "http://x.org/c1", child_id="http://x.org/c2"),
        make_merge("Cha", "http://x.org/c2"),
    ]
    assert json.loads(apply_rows(source, rows).read_text())["@graph"] == [
        nodes[0],
        nodes[1] | {"parent": "ex:c3", "skos:altLabel": {"@language": "de", "@value": "Cha"}},
        {"@id": "ex:c3", "@type": "skos:Concept", "name": "Getränke", "parent": "ex:c1"},
    ]


@pytest.mark.parametrize(
    "build_context",
    [
        lambda uri: uri,
        lambda uri: [{}, uri],
        lambda uri: {"@import": uri},
        lambda uri: {"t": {"@context": uri}},
    ],
)
def test_json_ld_context_in_another_document_is_not_loaded(write_file, build_context):
    context_path = write_file("context.jsonld", json.dumps({"@context": {"@vocab": str(rdflib.SKOS)}}))
    document = {"@context": build_context(context_path.as_uri()), "@id": "urn:a", "@type": "Concept"}
    with pytest.raises(InputError, match="no other document is fetched"):
        load_taxonomy(write_file("t.jsonld", json.dumps(document)))


def test_xml_entities_and_imports_in_other_documents_are_not_loaded(write_file):
    entity_uri = write_file("entity.txt", "external").as_uri()
    imported_uri = write_file("imported.ttl", SKOS).as_uri()
    text = f"""<!DOCTYPE rdf:RDF [<!ENTITY other SYSTEM "{entity_uri}">]>{RDF_XML_START}
    <rdf:Description rdf:about=""><imports xmlns="{rdflib.OWL}" rdf:resource="{imported_uri}"/></rdf:Description>
    <skos:Concept rdf:about="#a"><skos:prefLabel>A&other;</skos:prefLabel></skos:Concept></rdf:RDF>"""
    assert list_paths(write_file("t.rdf", text)) == ["A"]


@pytest.mark.parametrize(("name", "syntax"), [("t.ttl.gz", "turtle"), ("t.rdf.gz", "xml")])
def test_gzipped_rdf_is_written_gzipped(write_file, name, syntax):
    data = rdflib.Graph().parse(data=SKOS).serialize(format=syntax, encoding="utf-8")
    output_path = apply_rows(
        write_file(name, gzip.compress(data)), [make_decision("Jam", "http://x.org/food")]
    )
    assert b"Jam" in gzip.decompress(output_path.read_bytes())
