from dataclasses import replace

import numpy as np
import pytest
import torch

from taxograft.model.postprocessing.duplicates import DuplicateFinder
from taxograft.model.ranking.retrieval import NearestNeighbors
from taxograft.model.ranking.score_keys import select_top_k_keys
from taxograft.taxonomy.concepts import Concepts

EXISTING_CONCEPTS = replace(
    Concepts.from_names(
        ["Cups & Mugs", "Headphones", "C++", "Size 10 Boots", "bank", "Sofas", "Computer Monitors"]
    ),
    descriptions=["", "", "", "", "a slope beside a river", "", ""],
    synonyms=[[], [], [], [], [], ["Couches"], []],
)


@pytest.mark.parametrize(
    ("name", "description", "nearest_node", "cosine", "expected_node"),
    [
        ("CUP AND MUG", "", 1, 0.4, 0),
        ("Head-Phones", "", 0, 0.4, 1),
        ("Haedphones", "", 1, 0.4, 1),
        ("couch", "", 0, 0.4, 5),
        ("Settees", "", 5, 0.85, 5),
        ("Armchairs", "", 5, 0.65, -1),
        ("Monitors", "", 6, 0.79, 6),
        ("Wireless Headphones", "", 1, 0.9, -1),
        ("C#", "", 2, 0.6, -1),
        ("Size 12 Boots", "", 3, 0.9, -1),
        ("bank", "a place for money", 4, 0.4, -1),
        ("bank", "the side of a stream", 4, 0.7, 4),
    ],
)
def test_find_duplicates_matches_by_name_and_embedding(
    name, description, nearest_node, cosine, expected_node
):
    cosines = torch.full((1, 7), 0.3).index_fill(1, torch.tensor(nearest_node), cosine)
    neighbor_keys = select_top_k_keys(cosines, torch.arange(7), 10)
    queries = replace(Concepts.from_names([name]), descriptions=[description])
    finder = DuplicateFinder(EXISTING_CONCEPTS)
    duplicates = finder.find_duplicates(queries, NearestNeighbors(neighbor_keys, neighbor_keys))
    assert duplicates.tolist() == [expected_node]


def make_neighbors(cosines):
    keys = select_top_k_keys(torch.tensor(cosines), torch.arange(len(cosines[0])), 10)
    return NearestNeighbors(keys, keys)


@pytest.mark.parametrize(("second_name", "expected_node"), [("Ankle Boots", 0), ("Rain Boots", -1)])
def test_close_second_concept_prevents_the_flag_unless_it_has_the_same_name(second_name, expected_node):
    finder = DuplicateFinder(Concepts.from_names(["Ankle Boots", second_name, "Hats"]))
    duplicates = finder.find_duplicates(Concepts.from_names(["Booties"]), make_neighbors([[0.85, 0.83, 0.3]]))
    assert duplicates.tolist() == [expected_node]


def test_concept_of_the_taxonomy_does_not_duplicate_itself():
    concepts = Concepts.from_names(["Sofas", "Sofa", "Hats"])
    neighbors = make_neighbors([[1, 0.9, 0.1], [0.9, 1, 0.1], [0.1, 0.1, 1]])
    nodes, probabilities = DuplicateFinder(concepts).score_duplicates(concepts, neighbors, np.arange(3))
    assert nodes.tolist() == [1, 0, -1]
    assert (probabilities > 0.5).tolist() == [True, True, False]
