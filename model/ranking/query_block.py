"""The unit of work in ranking."""

from dataclasses import dataclass

from ...taxonomy.concepts import Concepts
from ..text.embedding_table import EmbeddingTable


@dataclass(frozen=True)
class QueryBlock:
    """Query concepts, with a table that holds the projected embeddings of their sentences."""

    concepts: Concepts
    embeddings: EmbeddingTable

    def slice_rows(self, start: int, stop: int) -> QueryBlock:
        """Return the queries `start:stop`. The embedding table is shared, not sliced."""
        return QueryBlock(self.concepts.take_rows(range(len(self.concepts))[start:stop]), self.embeddings)
