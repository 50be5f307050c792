"""Features from a corpus: the dependency paths that connect a query's name to a node's name.

A path's meaning is estimated on the taxonomy itself, as its lift: how much more often than chance the two concepts
that it connects are ancestor and descendant, or siblings. Held-out concepts do not contribute to those counts.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from ...core.ragged import RaggedArray, expand_ranges, find_sorted_indices, get_sorted_unique
from ...taxonomy.graph import LEAF, Graph
from ...taxonomy.taxonomy import Taxonomy
from ..corpus_paths import CorpusPathIndex

ANCESTOR, DESCENDANT, SIBLING = range(3)
"""The relation of a node to the query."""
CORPUS_FEATURE_COUNT = 4
_PRIOR_PAIR_COUNT = 50
"""A path's lift is smoothed toward 1, as if it had also connected this many pairs at the base rate."""
_MIN_SUPPORTING_LOG_LIFT = np.log(2)


@dataclass(frozen=True)
class CorpusPathFeatures:
    """A corpus index with the lift of each path on one taxonomy."""

    corpus: CorpusPathIndex
    node_names: pa.Array
    """[concept_count]"""
    node_term_ids: np.ndarray
    """[node_count]; -1 for the root and for a name that is not in the corpus."""
    log_lifts: np.ndarray
    """[path_count, relation_count]"""

    @classmethod
    def from_taxonomy(cls, corpus: CorpusPathIndex, taxonomy: Taxonomy) -> CorpusPathFeatures:
        """Estimate the lifts from the pairs of `corpus` in which both terms name concepts of `taxonomy`."""
        node_term_ids = np.append(corpus.get_term_ids(taxonomy.concepts.names), -1)
        taxonomy_term_ids = get_sorted_unique(node_term_ids[node_term_ids >= 0])
        x_term_ids, y_term_ids = corpus.pair_keys >> 32, corpus.pair_keys & 0xFFFFFFFF
        labeled_pairs = np.flatnonzero(
            (find_sorted_indices(taxonomy_term_ids, x_term_ids) >= 0)
            & (find_sorted_indices(taxonomy_term_ids, y_term_ids) >= 0)
        )
        relation_masks = _compute_relation_masks(
            taxonomy.graph,
            node_term_ids,
            corpus.term_ids.max(initial=0) + 1,
            x_term_ids[labeled_pairs],
            y_term_ids[labeled_pairs],
        )

        pair_indices, path_ids = corpus.paths_by_pair.expand_rows(labeled_pairs)
        pair_counts = np.bincount(path_ids, minlength=corpus.path_count)
        log_lifts = np.empty((corpus.path_count, len(relation_masks)), np.float32)
        for relation, has_relation in enumerate(relation_masks):
            base_rate = (has_relation.sum() + 1) / (len(has_relation) + _PRIOR_PAIR_COUNT)
            positive_counts = np.bincount(path_ids, has_relation[pair_indices], corpus.path_count)
            smoothed_rate = (positive_counts + _PRIOR_PAIR_COUNT * base_rate) / (
                pair_counts + _PRIOR_PAIR_COUNT
            )
            log_lifts[:, relation] = np.log(smoothed_rate / base_rate)
        return cls(corpus, pa.array(taxonomy.concepts.names), node_term_ids, log_lifts)

    @cached_property
    def nodes_by_term(self) -> RaggedArray:
        """The nodes whose name is each term of the corpus."""
        nodes = np.flatnonzero(self.node_term_ids >= 0)
        return RaggedArray.from_row_indices(
            self.node_term_ids[nodes], nodes, self.corpus.term_ids.max(initial=0) + 1
        )

    def compute_connected_pairs(self, names: list[str]) -> tuple[RaggedArray, np.ndarray]:
        """Return the nodes that a path connects to each of `names`, and the `compute_pair_features` of those pairs."""
        pair_keys, first_keys = self.corpus.pair_keys, self.corpus.get_term_ids(names) << 32
        first_pairs, end_pairs = np.searchsorted(pair_keys, [first_keys, first_keys + (1 << 32)])
        pair_queries, pair_indices = expand_ranges(first_pairs, end_pairs - first_pairs)
        source_pairs, nodes = self.nodes_by_term.expand_rows(pair_keys[pair_indices] & 0xFFFFFFFF)
        query_indices = pair_queries[source_pairs]
        return (
            RaggedArray.from_row_indices(query_indices, nodes, len(names)),
            self.compute_pair_features(names, query_indices, nodes),
        )

    def compute_pair_features(
        self, names: list[str], query_indices: np.ndarray, nodes: np.ndarray
    ) -> np.ndarray:
        """Return the highest log lift for each relation, and the log of the path count.

        Args:
            names: The names of the queries.
            query_indices: [pair_count], indices into `names`.
            nodes: [pair_count].

        Returns:
            [pair_count, CORPUS_FEATURE_COUNT]. A pair with no path is all zero.
        """
        pair_indices, path_ids = self._find_paths(names, query_indices, nodes)
        features = np.zeros((len(query_indices), CORPUS_FEATURE_COUNT), np.float32)
        np.maximum.at(features[:, :-1], pair_indices, self.log_lifts[path_ids] / 3)
        features[:, -1] = np.log1p(np.bincount(pair_indices, minlength=len(query_indices))) / 4
        return features

    def find_supporting_paths(
        self, names: list[str], query_indices: np.ndarray, parents: np.ndarray, children: np.ndarray
    ) -> list[str | None]:
        """Return, for each position, the phrase of the path with the highest lift for its parent or its child.

        The arrays are [position_count]. The result is None where no path has a lift of at least 2.
        """
        position_count, root = len(query_indices), len(self.node_term_ids) - 1
        # The pairs with the parents come first, and then those with the children. The root has no paths.
        nodes = np.concatenate([parents, np.where(children == LEAF, root, children)])
        pair_indices, path_ids = self._find_paths(names, np.tile(query_indices, 2), nodes)
        log_lifts = self.log_lifts[path_ids, np.where(pair_indices < position_count, ANCESTOR, DESCENDANT)]
        weak_count = (log_lifts < _MIN_SUPPORTING_LOG_LIFT).sum()
        ascending_matches = np.argsort(log_lifts, kind="stable")[weak_count:]
        best_matches = {pair_indices[match] % position_count: match for match in ascending_matches}

        phrases: list[str | None] = [None] * position_count
        for position, match in best_matches.items():
            node_name = self.node_names[nodes[pair_indices[match]]].as_py()
            phrases[position] = self.corpus.format_phrase(
                path_ids[match], names[query_indices[position]], node_name
            )
        return phrases

    def _find_paths(
        self, names: list[str], query_indices: np.ndarray, nodes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each path of each (query, node) pair, the index of the pair and the path id."""
        pair_keys = self.corpus.get_term_ids(names)[query_indices] << 32 | self.node_term_ids[nodes]
        corpus_pairs = find_sorted_indices(self.corpus.pair_keys, pair_keys)
        matched_pairs = np.flatnonzero(corpus_pairs >= 0)
        match_indices, path_ids = self.corpus.paths_by_pair.expand_rows(corpus_pairs[matched_pairs])
        return matched_pairs[match_indices], path_ids


def _compute_relation_masks(
    graph: Graph, node_term_ids: np.ndarray, term_count: int, x_term_ids: np.ndarray, y_term_ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return whether Y is an ancestor, a descendant and a sibling of X, each [pair_count]."""
    descendant_term_ids = node_term_ids[graph.ancestors.row_indices]
    ancestor_term_ids = node_term_ids[graph.ancestors.values]
    ancestor_pair_keys = get_sorted_unique(descendant_term_ids << 32 | ancestor_term_ids)

    is_named_edge = (node_term_ids[graph.edge_children] >= 0) & (graph.edge_parents != graph.root)
    coordinates = node_term_ids[graph.edge_children[is_named_edge]], graph.edge_parents[is_named_edge]
    parents_by_term = sparse.csr_array(
        (np.ones(is_named_edge.sum(), np.float32), coordinates), (term_count, graph.node_count)
    )
    return (
        find_sorted_indices(ancestor_pair_keys, x_term_ids << 32 | y_term_ids) >= 0,
        find_sorted_indices(ancestor_pair_keys, y_term_ids << 32 | x_term_ids) >= 0,
        parents_by_term[x_term_ids].multiply(parents_by_term[y_term_ids]).sum(1) > 0,
    )
