"""Measures how closely the suggestion tables of two runs agree."""

from dataclasses import dataclass

import pyarrow as pa


@dataclass(frozen=True)
class Agreement:
    has_same_rows: bool
    """Whether both tables have the same sequence of (query, rank) pairs."""
    top_1_agreement: float
    """The fraction of queries whose best position is the same."""
    position_overlap: float
    """The fraction of suggested positions that both tables have."""
    max_score_difference: float
    """Over the positions that both tables have."""

    @classmethod
    def from_tables(cls, left: pa.Table, right: pa.Table) -> Agreement:
        """Compare two tables in the schema of `suggestions.parquet`."""
        left_ranks, left_scores = _index_by_position(left)
        right_ranks, right_scores = _index_by_position(right)
        shared_positions = left_ranks.keys() & right_ranks.keys()
        top_1_matches = [right_ranks.get(position) == 1 for position, rank in left_ranks.items() if rank == 1]
        score_differences = [
            abs(left_scores[position] - right_scores[position]) for position in shared_positions
        ]
        return cls(
            has_same_rows=left.select(["query_id", "rank"]).equals(right.select(["query_id", "rank"])),
            top_1_agreement=round(sum(top_1_matches) / len(top_1_matches), 4),
            position_overlap=round(len(shared_positions) / max(len(left), len(right)), 4),
            max_score_difference=round(max(score_differences, default=float("inf")), 5),
        )

    def is_within(self, min_agreement: float, max_score_difference: float) -> bool:
        """Return whether the rows match, both fractions reach `min_agreement`, and the scores are close."""
        return (
            self.has_same_rows
            and min(self.top_1_agreement, self.position_overlap) >= min_agreement
            and self.max_score_difference <= max_score_difference
        )


def _index_by_position(table: pa.Table) -> tuple[dict[tuple, int], dict[tuple, float]]:
    """Return the ranks and the scores by (query id, parent id, child id)."""
    positions = list(zip(*table.select(["query_id", "parent_id", "child_id"]).to_pydict().values()))
    return dict(zip(positions, table["rank"].to_pylist())), dict(zip(positions, table["score"].to_pylist()))
