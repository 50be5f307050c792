"""Compares two releases of one taxonomy, whose ids may be paths or may have been renumbered."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import product

import numpy as np

from ..core.errors import InputError
from ..core.ragged import RaggedArray
from ..core.text import normalize_term
from .graph import LEAF
from .holdout import build_holdout_split
from .taxonomy import Taxonomy

UNMATCHED = -1
_MIN_SHARED_FRACTION = 0.5
"""Of ids, for them to count as stable, and of edges, for two taxonomies to count as releases of one."""
_MIN_MATCHED_FRACTION = 0.2
_MIN_RENAME_SIMILARITY = 0.7
_MAX_RENAME_PAIRS = 10_000
"""Names are not compared under a parent whose removed and new children form more pairs than this."""

type Position = tuple[int, int]
"""A parent node, and a child node or `LEAF`."""


@dataclass(frozen=True)
class ReleaseComparison:
    """The correspondence between the concepts of two releases. Create it with `compare_releases`."""

    older: Taxonomy
    newer: Taxonomy
    older_nodes: np.ndarray
    """[newer_node_count]: the node of `older` that each node of `newer` is, or `UNMATCHED`."""
    added_nodes: np.ndarray
    """[addition_count]: the nodes of `newer` that are neither in `older`, nor renamed, nor moved."""

    def raise_if_unrelated(self, older_name: str, newer_name: str) -> None:
        """Raise `InputError` if `newer` has hardly any of the concepts of `older`."""
        matched_count = int((self.older_nodes[:-1] != UNMATCHED).sum())
        if matched_count < _MIN_MATCHED_FRACTION * len(self.older):
            raise InputError(
                f"Only {matched_count:,} of the {len(self.older):,} concepts of {older_name} are in {newer_name}. "
                "Pass two releases of one taxonomy."
            )

    def list_true_positions(self) -> list[set[Position]]:
        """Return the correct positions in `older` of each of `added_nodes`.

        They are under its nearest old ancestors: as a leaf, or above one of its nearest old descendants.
        """
        is_matched = self.older_nodes != UNMATCHED
        split = build_holdout_split(self.newer, np.flatnonzero(~is_matched), self.added_nodes)
        older_nodes, ancestors = self.older_nodes[is_matched], self.older.graph.ancestors
        true_positions = []
        for query_index in range(len(self.added_nodes)):
            parents, children = older_nodes[split.parents[query_index]].tolist(), split.children[query_index]
            pairs = product(parents, older_nodes[children[children != LEAF]].tolist())
            true_positions.append(
                {(parent, LEAF) for parent in parents}
                | {(parent, child) for parent, child in pairs if parent in ancestors[child]}
            )
        return true_positions


def compare_releases(older: Taxonomy, newer: Taxonomy) -> ReleaseComparison:
    """Match the concepts of two releases, and find the additions of `newer`."""
    matcher = _ReleaseMatcher(_Release(older), _Release(newer))
    matcher.match_concepts()
    return ReleaseComparison(older, newer, np.array(matcher.newer.partners), matcher.list_added_nodes())


def are_releases_of_one_taxonomy(left: Taxonomy, right: Taxonomy) -> bool:
    """Return whether at least half of all their (parent name, child name) edges are in both taxonomies."""
    left_edges, right_edges = _collect_named_edges(left), _collect_named_edges(right)
    return 2 * len(left_edges & right_edges) >= _MIN_SHARED_FRACTION * (len(left_edges) + len(right_edges))


def _collect_named_edges(taxonomy: Taxonomy) -> set[tuple[str, str]]:
    names, graph = np.array([*taxonomy.concepts.names, ""], object), taxonomy.graph
    return set(zip(names[graph.edge_parents], names[graph.edge_children]))


class _Release:
    """One side of a matching."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self.concepts, self.graph = taxonomy.concepts, taxonomy.graph
        self.names = list(map(normalize_term, self.concepts.names))
        self.partners = [UNMATCHED] * self.graph.node_count
        """The node of the other release that each node is matched with."""

    @cached_property
    def _first_parents(self) -> list[int]:
        return self.graph.first_parents.tolist()

    def list_unmatched_nodes(self) -> list[int]:
        return [node for node, partner in enumerate(self.partners) if partner == UNMATCHED]

    def find_matched_ancestor(self, node: int) -> int:
        """Return the nearest matched ancestor along first parents."""
        while self.partners[node := self._first_parents[node]] == UNMATCHED:
            pass
        return node

    def group_unmatched_nodes(self, list_keys: _KeyLister) -> dict[Hashable, list[int]]:
        nodes_by_key = defaultdict(list)
        for node in self.list_unmatched_nodes():
            for key in dict.fromkeys(list_keys(self, node)):
                nodes_by_key[key].append(node)
        return nodes_by_key


type _KeyLister = Callable[[_Release, int], Iterable[Hashable]]
"""Returns the keys of a node. Nodes of different releases are compared by them."""


class _ReleaseMatcher:
    """Matches concepts by a series of keys, from the most reliable. A key must be unique in both releases."""

    def __init__(self, older: _Release, newer: _Release) -> None:
        self.older, self.newer = older, newer
        self._add_match(older.graph.root, newer.graph.root)

    def match_concepts(self) -> None:
        """Fill the `partners` of both releases."""
        while self._match_by_keys(self._list_parent_and_name_keys):
            pass
        self._match_by_keys(lambda release, node: [(release.concepts.ids[node], release.names[node])])
        rules: list[_KeyLister] = [self._list_parent_and_name_keys, self._list_ancestor_and_name_keys]
        rules.append(lambda release, node: [release.names[node]])
        has_stable_ids = self._has_stable_ids()
        if has_stable_ids:
            rules.append(lambda release, node: [release.concepts.ids[node]])
        rules += [_list_label_keys, self._list_matched_children_keys]
        # Each match can make an earlier key unique, so the series restarts.
        while any(map(self._match_by_keys, rules)) or self._match_renamed_siblings(has_stable_ids):
            pass

    def list_added_nodes(self) -> np.ndarray:
        """Return the unmatched nodes of `newer`, except those with the name of an unmatched node of `older`."""
        removed_names = {self.older.names[node] for node in self.older.list_unmatched_nodes()}
        nodes = self.newer.list_unmatched_nodes()
        return np.array([node for node in nodes if self.newer.names[node] not in removed_names], np.int64)

    def _add_match(self, older_node: int, newer_node: int) -> bool:
        """Match two nodes and return True, unless one is matched already."""
        if self.older.partners[older_node] != UNMATCHED or self.newer.partners[newer_node] != UNMATCHED:
            return False
        self.older.partners[older_node], self.newer.partners[newer_node] = newer_node, older_node
        return True

    def _group_by_keys(self, list_keys: _KeyLister) -> list[tuple[list[int], list[int]]]:
        """Return the unmatched nodes of `older` and of `newer` for each key that both have."""
        older_groups = self.older.group_unmatched_nodes(list_keys)
        newer_groups = self.newer.group_unmatched_nodes(list_keys)
        return [(nodes, newer_groups[key]) for key, nodes in older_groups.items() if key in newer_groups]

    def _match_by_keys(self, list_keys: _KeyLister) -> int:
        """Match the nodes that alone share a key, and return the number of matches."""
        return sum(
            self._add_match(older_nodes[0], newer_nodes[0])
            for older_nodes, newer_nodes in self._group_by_keys(list_keys)
            if len(older_nodes) == len(newer_nodes) == 1
        )

    def _match_renamed_siblings(self, has_stable_ids: bool) -> int:
        """Match the removed children of each parent with its new ones of a similar name. Return the count.

        Where ids cannot tell, a parent's only removed child and its only new child match whatever their names.
        """
        match_count = 0
        for older_nodes, newer_nodes in self._group_by_keys(self._list_parent_keys):
            if len(older_nodes) * len(newer_nodes) > _MAX_RENAME_PAIRS:
                continue
            is_only_pair = not has_stable_ids and len(older_nodes) == len(newer_nodes) == 1
            scored_pairs = [
                (
                    SequenceMatcher(None, self.older.names[older], self.newer.names[newer]).ratio(),
                    older,
                    newer,
                )
                for older, newer in product(older_nodes, newer_nodes)
            ]
            for similarity, older_node, newer_node in sorted(scored_pairs, reverse=True):
                if is_only_pair or similarity >= _MIN_RENAME_SIMILARITY:
                    match_count += self._add_match(older_node, newer_node)
        return match_count

    def _has_stable_ids(self) -> bool:
        """Return whether most matched concepts kept their id, and it is not their name or path."""
        concepts = self.older.concepts
        is_same_id = [
            concept_id == self.newer.concepts.ids[partner] and not concept_id.endswith(name)
            for concept_id, name, partner in zip(concepts.ids, concepts.names, self.older.partners)
            if partner != UNMATCHED
        ]
        return sum(is_same_id) > _MIN_SHARED_FRACTION * len(is_same_id)

    def _get_older_node(self, release: _Release, matched_node: int) -> int:
        return matched_node if release is self.older else release.partners[matched_node]

    def _list_matched_neighbors(self, release: _Release, adjacency: RaggedArray, node: int) -> list[int]:
        """Return the matched nodes in row `node` of `adjacency`, as nodes of `older`."""
        return [
            self._get_older_node(release, neighbor)
            for neighbor in adjacency[node].tolist()
            if release.partners[neighbor] != UNMATCHED
        ]

    def _list_parent_keys(self, release: _Release, node: int) -> list[int]:
        return self._list_matched_neighbors(release, release.graph.parents, node)

    def _list_parent_and_name_keys(self, release: _Release, node: int) -> list[tuple[int, str]]:
        return [(parent, release.names[node]) for parent in self._list_parent_keys(release, node)]

    def _list_ancestor_and_name_keys(self, release: _Release, node: int) -> list[tuple[int, str]]:
        """These keys survive a level that was inserted, removed or renamed above the node."""
        return [(self._get_older_node(release, release.find_matched_ancestor(node)), release.names[node])]

    def _list_matched_children_keys(self, release: _Release, node: int) -> list[frozenset[int]]:
        """A renamed parent has the same old children as before."""
        children = self._list_matched_neighbors(release, release.graph.children, node)
        return [frozenset(children)] if children else []


def _list_label_keys(release: _Release, node: int) -> list[str]:
    """A renamed concept often keeps its description, or has its old name as a synonym."""
    concepts = release.concepts
    labels = [concepts.names[node], concepts.descriptions[node], *concepts.synonyms[node]]
    return [normalize_term(label) for label in labels if label]
