"""SKOS vocabularies and RDFS or OWL class hierarchies, in Turtle, N-Triples, RDF/XML or JSON-LD."""
