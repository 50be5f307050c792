"""Where the other items of a batch go: to which concepts overall, and to which subtrees from each source parent."""

import numpy as np
from scipy import sparse

from ...core.ragged import find_sorted_indices
from ..batch_ranker.regression import Features
from .candidates import gather_entries
from .concept_index import ConceptIndex
from .items import Items

_PSEUDO_COUNT = 0.5
_MIN_SIBLING_FRACTION = 0.1


class BatchVotes:
    """The first pass's probabilities for a sample of the batch. An item's features omit its own vote."""

    def __init__(
        self, index: ConceptIndex, sample: Items, nodes: np.ndarray, probabilities: np.ndarray
    ) -> None:
        """`sample` is sorted by key. `nodes` and `probabilities` are [sample_size, candidate_count]."""
        self._keys = sample.keys
        rows = np.repeat(np.arange(len(sample)), nodes.shape[1])
        # Each matrix has an empty last row, which stands for an item or a path that is not in the sample.
        self._votes = sparse.csr_array(
            (probabilities.ravel(), (rows, nodes.ravel())), (len(sample) + 1, len(index))
        )
        self._subtree_votes = (self._votes @ index.subtree_matrix).sorted_indices()
        self._total_votes = self._votes.sum(0)

        self._row_by_path = {
            path: row for row, path in enumerate(dict.fromkeys(filter(None, sample.source_paths)))
        }
        item_rows = np.flatnonzero(list(map(bool, sample.source_paths)))
        memberships = np.ones(len(item_rows), np.float32), (self._get_path_rows(sample)[item_rows], item_rows)
        items_by_path = sparse.csr_array(memberships, (len(self._row_by_path) + 1, len(sample) + 1))
        self._path_sizes = items_by_path.sum(1)
        self._path_votes = (items_by_path @ self._subtree_votes).sorted_indices()

    def compute_features(self, index: ConceptIndex, items: Items, nodes: np.ndarray) -> Features:
        """Return features in the shape of `nodes`, [item_count, candidate_count]. They are 0 for a single item."""
        own_rows = find_sorted_indices(self._keys, items.keys)[:, None]
        path_rows = self._get_path_rows(items)[:, None]
        other_votes = self._total_votes[nodes] - gather_entries(self._votes, own_rows, nodes)
        sibling_counts = (self._path_sizes[path_rows] - (own_rows >= 0)).clip(0)

        def compute_sibling_votes(subtree_roots: np.ndarray) -> np.ndarray:
            votes = gather_entries(self._path_votes, path_rows, subtree_roots)
            votes -= gather_entries(self._subtree_votes, own_rows, subtree_roots)
            return np.log1p(votes.clip(0) / (sibling_counts + 1) / _MIN_SIBLING_FRACTION)

        parents = index.parents[nodes]
        return {
            "batch_prior": np.log1p(other_votes.clip(0) / _PSEUDO_COUNT),
            "sibling_votes": compute_sibling_votes(nodes),
            "sibling_votes_for_parent": compute_sibling_votes(
                np.where(parents == len(index), nodes, parents)
            ),
        }

    def _get_path_rows(self, items: Items) -> np.ndarray:
        return np.array([self._row_by_path.get(path, -1) for path in items.source_paths])
