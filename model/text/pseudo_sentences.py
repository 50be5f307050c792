"""Pseudo-sentences, which state a concept's position in the taxonomy (section 3.1 of the paper).

Paths and siblings are sampled by concept id, not by node index, so holding out some concepts does not change the
samples among the others.
"""

from collections.abc import Iterable
from itertools import chain, islice, zip_longest

import numpy as np

from ...core.hashing import hash_texts, hash_with_seed
from ...core.ragged import RaggedArray, get_group_offsets
from ...taxonomy.taxonomy import Taxonomy
from .sentences import Sentence

type _NodePath = tuple[int, ...]
"""Ancestors or descendants of a node, nearest first."""


def compute_node_keys(taxonomy: Taxonomy, seed: int) -> np.ndarray:
    """Return a pseudo-random key for each node, [node_count], that depends only on its concept id and `seed`."""
    return hash_with_seed(hash_texts([*taxonomy.concepts.ids, ""]), seed)


def sample_neighbors(
    adjacency: RaggedArray, node_keys: np.ndarray, max_count: int, draw_index: int = 0
) -> RaggedArray:
    """Return at most `max_count` of each node's parents or children in `adjacency`, in random order.

    Each `draw_index` gives an independent sample.
    """
    nodes = adjacency.row_indices
    priorities = hash_with_seed(node_keys[adjacency.values], node_keys[nodes], draw_index)
    shuffled_neighbors = adjacency.values[np.lexsort((priorities, nodes))]
    is_sampled = get_group_offsets(nodes) < max_count
    return RaggedArray.from_row_indices(nodes[is_sampled], shuffled_neighbors[is_sampled], len(adjacency))


def sample_one_neighbor(adjacency: RaggedArray, node_keys: np.ndarray, draw_index: int = 0) -> np.ndarray:
    """Return one parent or child of each node, or -1: [node_count].

    Following the result gives each node one path, and these paths share prefixes.
    """
    sampled = sample_neighbors(adjacency, node_keys, 1, draw_index)
    neighbors = np.full(len(adjacency), -1)
    neighbors[sampled.row_indices] = sampled.values
    return neighbors


def build_pseudo_sentences(
    taxonomy: Taxonomy, ancestral_count: int, descendant_count: int, seed: int, max_path_length: int
) -> list[list[Sentence]]:
    """Return up to `ancestral_count` and `descendant_count` sentences for each concept.

    Each names the nearest `max_path_length` concepts of a path. A concept with no ancestor and no descendant gets
    one sentence: its name.
    """
    graph, names = taxonomy.graph, taxonomy.concepts.names
    node_keys = compute_node_keys(taxonomy, seed)
    topological_order = np.concatenate(graph.levels[1:]).tolist()
    parents = sample_neighbors(graph.parents, node_keys, ancestral_count)
    children = sample_neighbors(graph.children, node_keys, descendant_count)
    ancestral_paths = _enumerate_paths(parents, topological_order, ancestral_count, max_path_length)
    descendant_paths = _enumerate_paths(
        children, reversed(topological_order), descendant_count, max_path_length
    )

    def build_sentence(path: Iterable[int], relation: str, name: str) -> Sentence:
        return _build_relation_sentence(", ".join(names[node] for node in path), relation, name)

    sentences_by_node = []
    for node, name in enumerate(names):
        sentences = [
            build_sentence(reversed(path), "superclass", name) for path in ancestral_paths[node] if path
        ]
        sentences += [build_sentence(path, "subclass", name) for path in descendant_paths[node] if path]
        sentences_by_node.append(sentences or [Sentence(name, 0)])
    return sentences_by_node


def build_sibling_sentences(taxonomy: Taxonomy, sibling_count: int, seed: int) -> list[list[Sentence]]:
    """Return, for each concept, a sentence for each of up to `sibling_count` other children of one of its parents."""
    graph, names = taxonomy.graph, taxonomy.concepts.names
    node_keys = compute_node_keys(taxonomy, seed)
    parents = sample_one_neighbor(graph.parents, node_keys)
    children = sample_neighbors(graph.children, node_keys, sibling_count + 1)
    sentences_by_node = []
    for node, name in enumerate(names):
        siblings = [child for child in children[parents[node]] if child != node][:sibling_count]
        sentences_by_node.append(
            [_build_relation_sentence(names[sibling], "sibling", name) for sibling in siblings]
        )
    return sentences_by_node


def build_context_sentences(
    taxonomy: Taxonomy, nodes: Iterable[int], parents: np.ndarray, ancestor_count: int
) -> list[Sentence]:
    """Return each node's name after those of up to `ancestor_count` ancestors, such as "Men, Tops".

    This short form suits sentence encoders, and few of these sentences change when concepts are held out.
    `parents`, [node_count], has one parent of each node.
    """
    names, parent_list = taxonomy.concepts.names, parents.tolist()
    sentences = []
    for node in nodes:
        path = [node]
        while len(path) <= ancestor_count and parent_list[path[-1]] != taxonomy.graph.root:
            path.append(parent_list[path[-1]])
        sentences.append(Sentence(", ".join(names[path_node] for path_node in reversed(path))))
    return sentences


def _build_relation_sentence(subject: str, relation: str, name: str) -> Sentence:
    """Return "<subject> is a <relation> of <name>", pooled over `name`."""
    prefix = f"{subject} is a {relation} of "
    return Sentence(prefix + name, len(prefix))


def _enumerate_paths(
    adjacency: RaggedArray, order: Iterable[int], max_count: int, max_length: int
) -> list[list[_NodePath]]:
    """Return up to `max_count` of each concept's paths along `adjacency`, taking its neighbors round-robin.

    In `order`, each node must come after its neighbors.
    """
    root = len(adjacency) - 1
    starts, neighbors = adjacency.starts.tolist(), adjacency.values.tolist()
    paths: list[list[_NodePath]] = [[()]] * root
    for node in order:
        paths_by_neighbor = [
            [(neighbor, *path[: max_length - 1]) for path in paths[neighbor]]
            for neighbor in neighbors[starts[node] : starts[node + 1]]
            if neighbor != root
        ]
        if paths_by_neighbor:
            interleaved_paths = filter(None, chain.from_iterable(zip_longest(*paths_by_neighbor)))
            paths[node] = list(islice(interleaved_paths, max_count))
    return paths
