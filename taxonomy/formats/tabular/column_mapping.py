"""The role of each column, and how the table gives its hierarchy."""

from dataclasses import dataclass, field

from ....core.text import format_for_message
from .code_hierarchy import CodeHierarchy
from .header import Header


@dataclass
class ColumnMapping:
    """Column indices by role. The first of `parent`, `path`, `levels`, `level_ids` and `codes` gives the hierarchy."""

    id: int | None = None
    name: int | None = None
    description: int | None = None
    synonyms: int | None = None
    parent: int | None = None
    path: int | None = None
    levels: list[int] = field(default_factory=list)
    level_ids: list[int] = field(default_factory=list)
    """The id column of each level, if the levels have them."""
    codes: CodeHierarchy | None = None
    other_parents: dict[str, int] = field(default_factory=dict)
    """Columns that repeat the parent in another form, by role."""
    is_product_export: bool = False
    """Whether the rows are products, which mention the concepts in the `path` column."""

    @property
    def has_ids(self) -> bool:
        """Whether any column contains ids."""
        return self.id is not None or bool(self.level_ids)

    @property
    def hierarchy_columns(self) -> set[int]:
        """The columns whose cells change when a concept moves."""
        columns = [self.parent, self.path, *self.levels, *self.level_ids, *self.other_parents.values()]
        return {column for column in columns if column is not None}

    def format_roles(self, header: Header) -> str:
        """Return each role and its column, as `inspect` prints them."""

        def format_column(column: int) -> str:
            return (
                format_for_message(header.names[column]) if header.names[column:] else f"column {column + 1}"
            )

        roles = ["id", "name", "parent", "path", "description", "synonyms"]
        parts = [
            f"{role}: {format_column(column)}"
            for role in roles
            if (column := getattr(self, role)) is not None
        ]
        for label, columns in ("levels", self.levels), ("ids", self.level_ids):
            if columns:
                parts.append(f"{label}: {format_column(columns[0])} to {format_column(columns[-1])}")
        return "; ".join(parts)
