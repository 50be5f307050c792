"""Selects, from the proposed links between the queries of a batch, those that form a forest."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from ..batch_ranker.links import LinkProposals

MAX_INTRA_BATCH_TAXONOMY_SIZE = 200_000
"""The search holds the taxonomy's index in memory, in addition to its partitions."""
MIN_LINK_PROBABILITY = 0.35
_PARENT_SCHEMA = pa.schema({"id": pa.string(), "name": pa.string()})


class IntraBatchLinks:
    """The links among the queries that can be parents: the whole batch, or the sample of a large one.

    Queries are identified by the key of their text, so no link depends on their order.
    """

    def __init__(self, tables: Iterable[pa.Table], proposals: Sequence[LinkProposals]) -> None:
        """Add links by descending probability, unless they would form a cycle.

        `tables` has the `id` and the `name` of the queries of each of `proposals`.
        """
        keys, parent_keys, probabilities = map(np.concatenate, zip(*proposals))
        rows = [row for table in tables for row in table.select(["id", "name"]).to_pylist()]
        # Of several queries with one text, the one with the smallest id is the parent.
        self._row_by_key = dict(
            sorted(zip(keys.tolist(), rows), key=lambda item: item[1]["id"], reverse=True)
        )
        self._parent_by_key: dict[int, int] = {}
        order = np.lexsort((keys, -probabilities))
        order = order[probabilities[order] >= MIN_LINK_PROBABILITY]
        for key, parent_key in zip(keys[order].tolist(), parent_keys[order].tolist()):
            if not self._is_in_subtree(parent_key, key):
                self._parent_by_key.setdefault(key, parent_key)

    def find_parents(self, proposals: LinkProposals) -> pa.Table:
        """Return the `id` and the `name` of the parent of each query of `proposals`, or nulls.

        A query outside the sample is the parent of no other, so its link cannot form a cycle.
        """
        rows = []
        for key, parent_key, probability in zip(*(array.tolist() for array in proposals)):
            if key in self._row_by_key:
                parent_key = self._parent_by_key.get(key)
            elif probability < MIN_LINK_PROBABILITY:
                parent_key = None
            rows.append(self._row_by_key.get(parent_key, {}))
        return pa.Table.from_pylist(rows, _PARENT_SCHEMA)

    def _is_in_subtree(self, key: int, subtree_root: int) -> bool:
        while key != subtree_root and key in self._parent_by_key:
            key = self._parent_by_key[key]
        return key == subtree_root
