"""Finds a table's header, the titles and comments around it, and the column of each role."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain, pairwise, takewhile

from ....core.errors import InputError
from ....core.text import format_for_message, normalize_text
from ..languages import select_language
from ..options import QueryReadOptions, ReadOptions
from ..sources.base import Row, RowSource
from .aliases import (
    CODED_LEVEL,
    DEPENDENT_ALIASES,
    ID_LIKE,
    ITEM_NAME,
    NAME_LIKE,
    NAMED_LEVEL,
    NUMBERED_LEVEL,
    PARENT_ROLES,
    ROLE_PATTERNS,
    RoleMatch,
    get_next_level_header,
    is_level_header,
    match_level_field,
    match_role,
    normalize_header,
    split_language,
)

MAX_TITLE_ROWS = 30
MAX_HEADER_LENGTH = 200
MAX_REPORTED_SKIPPED_ROWS = 5
_TOTAL = r"(?i:total: *[\d,.]+(?: \w+)?|\(?[\d,.]+ (?:rows|records|categories)\)?)\s*$"
COMMENT = re.compile(rf"#(?:\s|#|$)|//\s|```\w*$|sep=.?$|{_TOTAL}")
UNDERLINE = re.compile(r"[-=_*~]{3,}$")
TITLE_WORDS = re.compile(
    r"\b(?:categories|concepts|taxonomy)\b|(?:\bcategory(?: list| tree)?|^product types?|:)$"
    r"|^(?:exported|generated|updated|version)\b.*\d",
    re.IGNORECASE,
)
PATH_MARK = re.compile(r"[>»›→|\\]|::|/(?!\d)")


def list_requested_columns(options: ReadOptions) -> list[str]:
    """Return the headers and numbers of all columns that `options` name."""
    role_columns = [getattr(options, f"{role}_column", None) for role in ROLE_PATTERNS]
    return [name.strip() for name in [*role_columns, *(options.level_columns or "").split(",")] if name]


def count_header_cells(cells: list[str], options: ReadOptions) -> int:
    """Return the number of distinct `cells` that are known or requested column headers."""
    requested = {normalize_header(name) for name in list_requested_columns(options) if not name.isdecimal()}
    cell_by_name = {normalize_header(cell): cell for cell in cells if 0 < len(cell) < MAX_HEADER_LENGTH}
    return sum(
        bool(name in requested or match_role(cell) or _is_level_column(cell) or _is_item_name(name, options))
        for name, cell in cell_by_name.items()
    )


@lru_cache(4096)
def _is_level_column(header: str) -> bool:
    matches = map(match_level_field, (normalize_header(header), split_language(header)[0]))
    return any(match and (is_level_header(match[0]) or match[1] != "bare") for match in matches)


def _is_item_name(normalized_header: str, options: ReadOptions) -> bool:
    """Return whether a header such as "Product" heads the names. In a taxonomy, that word is a concept."""
    return isinstance(options, QueryReadOptions) and bool(ITEM_NAME.fullmatch(normalized_header))


def find_header_index(rows: list[list[str]], options: ReadOptions) -> int | None:
    """Return the index of the header among a table's first `rows`. Titles and comments may precede it."""
    rows = rows[:MAX_TITLE_ROWS]
    header_counts = [count_header_cells(cells, options) for cells in rows]
    filled_counts = [sum(map(bool, cells)) for cells in rows]

    def is_header(index: int) -> bool:
        # A single known word could also be a concept, such as "Family" or "Label, Adhesive".
        if header_counts[index] != 1 or max(filled_counts[:index], default=1) > 1:
            return header_counts[index] > 1
        if filled_counts[index] > 1:
            later_rows = rows[index + 1 :]
            return index == 0 or 2 * sum(len(cells) >= len(rows[index]) for cells in later_rows) > len(
                later_rows
            )
        word = "".join(rows[index])
        if index == 0:
            match = match_role(word)
            is_known = (match and match.role in ("name", "path")) or _is_item_name(
                normalize_header(word), options
            )
            return bool(is_known or list_requested_columns(options))
        return index < 4 and normalize_header(word) in ("name", "path")

    candidates = sorted(
        range(len(rows)), key=lambda index: (-header_counts[index], filled_counts[index] == 1)
    )
    header_indices = chain(
        filter(is_header, candidates), filter(partial(_heads_codes, rows), range(len(rows)))
    )
    return next(header_indices, None)


def _heads_codes(rows: list[list[str]], index: int) -> bool:
    """Return whether row `index` is a header such as "2022 NAICS Code", "2022 NAICS Title" above codes."""
    names = list(map(normalize_header, rows[index]))
    later_rows = [cells for cells in rows[index + 1 :] if any(cells)]
    if not later_rows or not any(map(NAME_LIKE.fullmatch, names)):
        return False
    return any(
        all(
            re.fullmatch(r"\S*\d\S*|[A-Z]+|[a-z]+", "".join(cells[column : column + 1]))
            for cells in later_rows
        )
        for column, name in enumerate(names)
        if ID_LIKE.fullmatch(name)
    )


def find_title_rows(head_rows: list[Row]) -> list[Row]:
    """Return the first rows of a table without a header that are titles, by their wording or what follows."""
    rows = [row for row in head_rows if not COMMENT.match(row[1][0])]
    texts = [normalize_text(next(filter(None, cells))) for _, cells in rows]
    indents = [len(list(takewhile(lambda cell: not cell, cells))) for _, cells in rows]
    row_numbers = {number for number, _ in rows}
    numbers_before_gaps = [
        number
        for (number, _), (next_number, _) in pairwise(head_rows)
        if next_number > number + 1 and number in row_numbers
    ]

    def is_title(index: int) -> bool:
        (row_number, cells), text = rows[index], texts[index]
        path_start = re.compile(rf"{re.escape(text)}(?:$|\s*-?(?:{PATH_MARK.pattern}))")
        is_parent = indents[index + 1] > indents[index] or any(map(path_start.match, texts[index + 1 :]))
        if is_parent or sum(map(bool, cells)) > 1 or PATH_MARK.search(text):
            return False
        # If blank lines occur throughout the list, the first one does not mark a title.
        precedes_only_gap = numbers_before_gaps == [row_number] and len(rows) > index + 2
        is_underlined = any(map(UNDERLINE.match, texts[index : index + 2]))
        return precedes_only_gap or is_underlined or bool(TITLE_WORDS.search(text))

    return [rows[index] for index in takewhile(is_title, range(len(rows) - 1))]


@dataclass(frozen=True)
class Header:
    """The header row of a table."""

    row_source: RowSource
    options: ReadOptions
    row_number: int | None
    """None if the table has no header."""
    names: list[str]

    @classmethod
    def from_source(cls, row_source: RowSource, options: ReadOptions) -> Header:
        """Find the header among the first rows of `row_source`."""
        head_rows = row_source.read_head_rows()
        if row_source.has_header and head_rows:
            return cls(row_source, options, *head_rows[0])
        index = find_header_index([cells for _, cells in head_rows], options)
        return (
            cls(row_source, options, None, [])
            if index is None
            else cls(row_source, options, *head_rows[index])
        )

    def iter_body_rows(self) -> Iterator[Row]:
        """Yield the rows after the header, except its repetitions in concatenated exports."""
        for row_number, cells in self.row_source.iter_rows():
            if self.row_number is None or (row_number > self.row_number and cells != self.names):
                yield row_number, cells

    @cached_property
    def titles(self) -> dict[int, list[str]]:
        """The title rows of a table without a header, by row number."""
        return dict(find_title_rows(self.row_source.read_head_rows())) if self.row_number is None else {}

    def list_rows_above(self) -> list[Row]:
        """Return the rows that precede the header."""
        return list(takewhile(lambda row: row[0] < (self.row_number or 0), self.row_source.iter_rows()))

    def format_skipped_rows(self, rows: list[Row]) -> list[str]:
        """Return a warning that names `rows`, which are not data, or no warning if there are none."""
        rows = sorted(row for row in rows if not row[1][0].startswith("sep="))
        examples = [
            f"{self.row_source.row_unit} {number}, {format_for_message(' '.join(filter(None, cells)))}"
            for number, cells in rows[:MAX_REPORTED_SKIPPED_ROWS]
        ]
        if len(rows) > len(examples):
            examples.append(f"{len(rows) - len(examples):,} more")
        return (
            [f"{self.row_source.source}: skipped as a title, comment or total: {'; '.join(examples)}."]
            if rows
            else []
        )

    def is_comment(self, cells: list[str]) -> bool:
        """Return whether a row is a comment or a total. A full row is data, even "# 2 Pencils"."""
        return bool(COMMENT.match(cells[0])) and not (len(cells) == len(self.names) and any(cells[1:]))

    def has_excess_cells(self, cells: list[str]) -> bool:
        """Return whether a row has text beyond the header's last column."""
        return self.row_number is not None and len(cells) > len(self.names) and any(cells[len(self.names) :])

    def get_column_name(self, column: int | None) -> str:
        """Return the header of `column`, or "" if it has none."""
        return self.names[column] if column is not None and column < len(self.names) else ""

    @cached_property
    def _role_matches(self) -> dict[int, RoleMatch]:
        """By column, for the columns that no option names."""
        requested = set(map(normalize_header, list_requested_columns(self.options)))
        names = list(map(normalize_header, self.names))
        dependent_roles = {
            alias: role for name in names for alias, role in DEPENDENT_ALIASES.get(name, {}).items()
        }
        matches = {}
        for column, name in enumerate(names):
            match = match_role(self.names[column])
            if name in dependent_roles:
                match = RoleMatch(dependent_roles[name], len(ROLE_PATTERNS[dependent_roles[name]]))
            if match and name not in requested and str(column + 1) not in requested:
                matches[column] = match
        return matches

    def list_columns(self, role: str) -> list[int]:
        """Return all columns whose header has `role`, in any language, in order of priority."""
        columns = [column for column, match in self._role_matches.items() if match.role == role]
        return sorted(columns, key=lambda column: self._role_matches[column].priority)

    def find_best_columns(self, role: str) -> list[int]:
        """Return the columns that fit `role` equally well: none, one, or several if that is ambiguous."""
        field_name = f"{role}_column"
        if requested_name := getattr(self.options, field_name, None):
            return [self.find_requested_column(requested_name, field_name)]
        matches = {column: self._role_matches[column] for column in self.list_columns(role)}
        language = self._select_language(
            [match.language for match in matches.values() if match.language], role
        )
        localized = [column for column, match in matches.items() if match.language == language]
        unlocalized = [column for column, match in matches.items() if not match.language]
        if matches and not localized and not unlocalized and role == "name":
            tags = ", ".join(dict.fromkeys(match.language for match in matches.values()))
            raise self.build_error(
                f"the names are in {tags}, and not in {self.options.language or 'English'}. "
                f"{self.options.format_hint('language', 'remove the other columns')}"
            )
        columns = (localized or unlocalized) if self.options.language else (unlocalized or localized)
        return [column for column in columns if matches[column].priority == matches[columns[0]].priority]

    def _select_language(self, tags: list[str], role: str) -> str | None:
        """Return the one of `tags` to use for `role`. Other roles follow the language of the names."""
        if role != "name" and tags and not self.options.language:
            name_columns = self.find_best_columns("name")
            name_language = split_language(self.get_column_name(name_columns[0]))[1] if name_columns else ""
            if name_language:
                return select_language(tags, name_language) or select_language(tags, name_language[:2])
        return select_language(tags, self.options.language)

    def find_column(self, role: str) -> int | None:
        """Return the column of `role`: the one that the options name, or else the best match, or None."""
        columns = self.find_best_columns(role)
        if len(columns) > 1 and role != "synonyms":
            raise self.build_ambiguity_error(columns, role)
        return next(iter(columns), None)

    def list_alternative_name_columns(self, name_column: int) -> list[int]:
        """Return the other columns that are headed like names, unless `name_column` plainly says "name"."""
        match = self._role_matches.get(name_column)
        if match is None or match.priority < 2 or match.language:
            return []
        return [column for column in self.list_columns("name") if column != name_column]

    def build_ambiguity_error(self, columns: list[int], role: str) -> InputError:
        """Return an error that lists the `columns` that could have `role`, and names the option to pass."""
        choices = " and ".join(format_for_message(self.names[column]) for column in sorted(columns))
        field_name = "parent_column" if role in PARENT_ROLES else f"{role}_column"
        hint = self.options.format_hint(field_name, "rename all but one")
        return self.build_error(
            f"each of the columns {choices} could be the {role.replace('_', ' ')}. {hint}"
        )

    def match_columns(self, pattern: re.Pattern[str]) -> list[int]:
        """Return the columns whose normalized header matches `pattern`."""
        return [column for column, name in enumerate(self._normalized_names) if pattern.fullmatch(name)]

    @cached_property
    def _normalized_names(self) -> list[str]:
        """The normalized headers. A level's header loses its language tag if that is the selected one."""
        pairs = [split_language(name) if not match_role(name) else ("", "") for name in self.names]
        tags = [tag if match_level_field(base) else "" for base, tag in pairs]
        language = select_language(filter(None, tags), self.options.language)
        return [
            base if tag == language else normalize_header(name)
            for name, (base, _), tag in zip(self.names, pairs, tags)
        ]

    def find_requested_column(self, requested_name: str, field_name: str) -> int:
        """Return the column with the header or 1-based number `requested_name`, from the option `field_name`."""
        requested_name = requested_name.strip()
        if requested_name in self.names:
            return self.names.index(requested_name)
        for column, name in enumerate(self.names):
            if normalize_header(name) == normalize_header(requested_name):
                return column
        column_count = max((len(cells) for _, cells in self.row_source.read_head_rows()), default=0)
        if requested_name.isdecimal() and 0 < int(requested_name) <= column_count:
            return int(requested_name) - 1
        raise self.build_error(
            f"there is no column {format_for_message(requested_name)} for {self.options.get_flag(field_name)}. "
            f"{self.format_columns()}"
        )

    def find_level_columns(self) -> list[int]:
        """Return the columns that each contain one level, from the top down."""
        if self.options.level_columns:
            requested_names = self.options.level_columns.split(",")
            columns = [self.find_requested_column(name, "level_columns") for name in requested_names]
            # The same option must also read the result of `apply`, which may have more levels.
            while (next_name := get_next_level_header(self.get_column_name(columns[-1]))) in self.names:
                columns.append(self.names.index(next_name))
            return columns
        names = self._normalized_names
        level_by_column = {
            column: int(match[1])
            for column, name in enumerate(names)
            if (match := NUMBERED_LEVEL.fullmatch(name))
        }
        named_columns = [column for column, name in enumerate(names) if NAMED_LEVEL.fullmatch(name)]
        if level_by_column and not any(names[column].startswith("sub") for column in level_by_column):
            columns = sorted(level_by_column, key=level_by_column.__getitem__)
        else:
            columns = sorted([*named_columns, *level_by_column])
        return columns if len(columns) > 1 else []

    def _group_level_fields(self) -> dict[str, dict[str, int]]:
        """Return the columns of each level, by their key in `LEVEL_FIELDS`."""
        columns_by_level: dict[str, dict[str, int]] = {}
        for column, name in enumerate(self._normalized_names):
            if match := match_level_field(name):
                columns_by_level.setdefault(match[0], {})[match[1]] = column
        return columns_by_level

    def find_level_column_pairs(self) -> list[tuple[int, int]]:
        """Return each level's id and name columns if all levels have both, as in "Class" and "Class Title"."""
        pairs = []
        for level, columns in self._group_level_fields().items():
            for id_field, name_field in ("id", "name"), ("id", "bare"), ("bare", "name"), ("id", "text"):
                if id_field in columns and name_field in columns:
                    pairs.append((columns[id_field], columns[name_field]))
                    break
            else:
                if not CODED_LEVEL.fullmatch(level):
                    return []
        return pairs if len(pairs) > 1 else []

    def find_level_id_columns(self) -> list[int]:
        """Return the columns of numbered levels that have only ids, as in "Level 1 Code", "Level 2 Code"."""
        columns = [
            fields["id"]
            for level, fields in self._group_level_fields().items()
            if NUMBERED_LEVEL.fullmatch(level) and fields.keys() == {"id"}
        ]
        return columns if len(columns) > 1 else []

    def format_columns(self) -> str:
        """Return a sentence that lists the headers, or the first row if there are none."""
        names = self.names or next((cells for _, cells in self.row_source.iter_rows()), [])
        start = "The columns are" if self.names else "No header was recognized; the first row is"
        return f"{start} {', '.join(map(format_for_message, names[:20]))}."

    def build_error(self, cause: str) -> InputError:
        """Return an error with `cause` at the header's row."""
        return InputError(f"{self.row_source.format_source_position(self.row_number or 0)}: {cause}")


def split_synonyms(cell: str) -> list[str]:
    """Return the synonyms in `cell`, split at the first of "|", a line break, ";" and "," that it contains."""
    if not cell:
        return []
    separator = next((mark for mark in "|\n;" if mark in cell), ",")
    return [synonym for item in cell.split(separator) if (synonym := item.strip())]
