"""Options that resolve what is ambiguous in an input file."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class ReadOptions:
    """How to read a taxonomy file. A column is given by its header, or by its 1-based number."""

    id_column: str | None = None
    parent_column: str | None = None
    name_column: str | None = None
    description_column: str | None = None
    path_column: str | None = None
    level_columns: str | None = None
    """One column per level, from the top down, joined by commas."""
    language: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    skip_bad_rows: bool = False
    """Proceed without invalid rows and the concepts below them, with a warning instead of an error."""

    flag_prefix: ClassVar[str | None] = "--"

    def get_flag(self, field_name: str) -> str:
        """Return the command-line flag that sets `field_name`."""
        return f"{self.flag_prefix}{field_name.replace('_', '-')}"

    def format_hint(self, field_name: str, alternative: str) -> str:
        """Return a sentence that offers the flag of `field_name`, if there is one, and `alternative`."""
        if self.flag_prefix is None:
            return f"Please {alternative}."
        return f"Pass {self.get_flag(field_name)}, or {alternative}."


class QueryReadOptions(ReadOptions):
    """The same fields, for the file of new concepts."""

    flag_prefix = "--concept-"


class FixedReadOptions(ReadOptions):
    """The defaults, for a file that has no command-line flags."""

    flag_prefix = None
