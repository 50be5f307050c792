"""Items whose concepts the user has supplied."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from ...core.hashing import compute_fingerprint
from ...core.ragged import find_sorted_indices, get_group_offsets
from ..batch_ranker.regression import MASKED_LOGIT
from ..text.embedding_table import EmbeddingTable
from .candidates import Candidates, gather_entries
from .example_classifier import ExampleClassifier
from .items import EmbeddedItems, Items

MAX_TRAINING_EXAMPLES = 20_000
"""The classifier's kernel matrix takes 1.6 GB at this count."""


@dataclass(frozen=True)
class Examples:
    """Distinct items, sorted by key, and the decisions on them.

    The matrices are [example_count + 1, concept_count + 1]. The last column stands for "no concept fits", and the
    last row, which is empty, for any other item.
    """

    items: Items
    accepted: sparse.csr_array
    """The fraction of the item's accepted rows that name the concept."""
    rejected: sparse.csr_array
    """Nonzero where the concept was rejected, and never accepted."""

    @classmethod
    def from_rows(cls, items: Items, nodes: np.ndarray, is_accepted: np.ndarray, concept_count: int) -> Self:
        """Merge the rows of equal items. The arrays are [item_count], and node `concept_count` means no concept."""
        _, first_rows, rows = np.unique(items.keys, return_index=True, return_inverse=True)
        shape = len(first_rows) + 1, concept_count + 1
        accepted_counts = np.bincount(rows, is_accepted)[rows].clip(1)
        accepted = sparse.csr_array((is_accepted / accepted_counts, (rows, nodes)), shape, np.float32)
        accepted.eliminate_zeros()
        rejected = sparse.csr_array((~is_accepted, (rows, nodes)), shape)
        return cls(items.take_rows(first_rows), accepted, rejected > accepted.astype(bool))

    def select_training_rows(self) -> np.ndarray:
        """Return at most `MAX_TRAINING_EXAMPLES` accepted examples, omitting those of the most frequent concepts."""
        rows = np.flatnonzero(np.diff(self.accepted.indptr))
        nodes = self.accepted.indices[self.accepted.indptr[rows]]
        by_node = np.argsort(nodes, kind="stable")
        by_rank_in_concept = by_node[np.argsort(get_group_offsets(nodes[by_node]), kind="stable")]
        return np.sort(rows[by_rank_in_concept[:MAX_TRAINING_EXAMPLES]])

    def select_training_items(self) -> Items:
        """Return the items of `select_training_rows`, which are the ones to embed."""
        return self.items.take_rows(self.select_training_rows())

    def compute_fingerprint(self) -> str:
        """Return a hash of the items and the decisions."""
        return compute_fingerprint(
            self.items.keys, self.accepted.data, *self.accepted.nonzero(), *self.rejected.nonzero()
        )


@dataclass(frozen=True)
class LearnedExamples:
    """Examples and their classifier. An item that equals an example gets that example's decisions."""

    keys: np.ndarray
    accepted: sparse.csr_array
    rejected: sparse.csr_array
    classifier: ExampleClassifier | None
    """None if every example is a rejection."""

    @classmethod
    def fit(cls, examples: Examples, embeddings: EmbeddingTable) -> Self:
        """Fit the classifier. `embeddings` has the unprojected vectors of `examples.select_training_items()`."""
        rows, classifier = examples.select_training_rows(), None
        if len(rows):
            embedded = EmbeddedItems(examples.items.take_rows(rows), embeddings)
            classifier = ExampleClassifier(embedded, examples.accepted[rows])
        return cls(examples.items.keys, examples.accepted, examples.rejected, classifier)

    def find_accepted_nodes(self, items: Items) -> np.ndarray:
        """Return an accepted node of each item, or else `concept_count`: [item_count, 1]."""
        accepted = self.accepted[self._find_rows(items)[:, 0]]
        nodes = np.append(accepted.indices, self.accepted.shape[1] - 1)
        return nodes[np.where(np.diff(accepted.indptr) > 0, accepted.indptr[:-1], -1), None]

    def mask_rejected(self, items: Items, candidates: Candidates) -> Candidates:
        """Return `candidates` without the concepts that were rejected for their item."""
        is_rejected = gather_entries(self.rejected, self._find_rows(items), candidates.nodes)
        return replace(candidates, offsets=np.where(is_rejected, MASKED_LOGIT, candidates.offsets))

    def apply_accepted(
        self, items: Items, candidates: Candidates, confidences: np.ndarray, no_match: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `confidences`, [item_count, candidate_count], and `no_match`, [item_count, 1], as decided."""
        rows = self._find_rows(items)
        accepted = gather_entries(self.accepted, rows, candidates.nodes) * (candidates.offsets == 0)
        accepted_none = gather_entries(self.accepted, rows, np.array(self.accepted.shape[1] - 1))
        is_decided = accepted.sum(1, keepdims=True) + accepted_none > 0
        return np.where(is_decided, accepted, confidences), np.where(is_decided, accepted_none, no_match)

    def _find_rows(self, items: Items) -> np.ndarray:
        return find_sorted_indices(self.keys, items.keys)[:, None]
