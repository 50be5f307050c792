"""Hierarchies that codes give: 1.2.3 under 1.2, 7111 under 711, or 71110000 under 71100000."""

import re
import string
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, chain, count, pairwise, repeat, takewhile

from ....core.errors import InputError
from ....core.text import format_for_message
from ...patch import ROOT_ID
from .cells import is_majority

MIN_COVERAGE = 0.9
"""The fraction of the codes below the top level whose parent must be in the file."""
CODE = re.compile(r"[^\W_]+(?:[-–._/][^\W_]+| \d+)*[.)]?")
SECTION = re.compile(r"[A-Z]{1,5}")
"""A letter or Roman numeral that heads the codes after it, as in NACE and ISIC."""
RANGE = re.compile(r"(?P<first>[A-Z]?\d+)[-–](?P<last>[A-Z]?\d+)")
CHECKED_CODE = re.compile(r"\d{8}-\d")
CHECK_DIGIT_WEIGHTS = (3, 7, 1, 3, 7, 1, 3, 7)  # those of CPV
PADDED_LEVEL_WIDTHS = [(1,), (2, 1), (2, 1, 2, 1), (2,), (3,)]
"""The digit count of each level of a zero-padded code, as in ISCO, CPV, SOC and UNSPSC. The last one repeats."""


class CodeScheme(ABC):
    """The rule by which the codes of one file name their parents."""

    description: str

    def __init__(self, codes: list[str]) -> None:
        self.codes = codes

    @abstractmethod
    def is_valid(self) -> bool:
        """Return whether the codes have the form that the scheme requires."""

    @abstractmethod
    def find_parent(self, code: str) -> str | None:
        """Return the nearest ancestor among the codes, `ROOT_ID` for a top-level code, or None if it is missing."""

    @abstractmethod
    def get_stem(self, code: str) -> str:
        """Return the significant part of `code`, with which the stems of all its descendants start."""

    @abstractmethod
    def iter_child_codes(self, parent: str, siblings: list[str]) -> Iterator[str]:
        """Yield the codes directly below `parent` in ascending order, in the form of `siblings`."""


class SegmentScheme(CodeScheme):
    """Numbered outlines: a code is its parent's, a separator, and a number. 1.10 follows 1.9."""

    description = "code segments"

    def __init__(self, codes: list[str]) -> None:
        super().__init__(codes)
        separators = Counter(match[0] for code in codes if (match := re.search(r"[-._/](?=\w)", code)))
        self._separator = separators.most_common(1)[0][0] if separators else "."
        self._code_by_key = {self._split_code(code): code for code in codes}

    def _split_code(self, code: str) -> tuple[str, ...]:
        segments = code.rstrip(".)").split(self._separator)
        return tuple(segments[:1] if segments[1:] == ["0"] else segments)  # 1.0 heads 1.1

    def get_stem(self, code: str) -> str:
        return self._separator.join([*self._split_code(code), ""])

    def is_valid(self) -> bool:
        keys = self._code_by_key
        child_keys = [key for key in keys if key[1:]]
        if len(keys) < len(set(self.codes)) or 2 * len(child_keys) < len(keys) - len(child_keys):
            return False
        # In NACE, 01.11 is below 01.1. It is not in an outline, which counts from 1, and through 9 and 10.
        parents_of_long_segments = {key[:-1] for key in child_keys if (*key[:-1], key[-1][:-1]) in keys}
        counted_parents = [
            key for key in parents_of_long_segments if (*key, "9") in keys and (*key, "10") in keys
        ]
        if self._separator != "." or any(len(key[0]) == 1 for key in child_keys):
            return True
        has_mixed_lengths = len({len(key[0]) for key in keys if key[0].isdecimal()}) > 1
        return not has_mixed_lengths and 2 * len(counted_parents) > len(parents_of_long_segments)

    def find_parent(self, code: str) -> str | None:
        key = self._split_code(code)
        if len(key) == 1:
            return ROOT_ID
        return next(
            filter(None, (self._code_by_key.get(key[:length]) for length in range(len(key) - 1, 0, -1))), None
        )

    def iter_child_codes(self, parent: str, siblings: list[str]) -> Iterator[str]:
        parent_key = self._split_code(parent) if parent else ()
        cousins = [code for key, code in self._code_by_key.items() if len(key) == len(parent_key) + 1]
        example = (siblings or cousins or [max(self.codes, key=len)])[-1]
        segment = self._split_code(example)[-1]
        ending = example.removeprefix(self._separator.join(self._split_code(example)))
        if segment.isalpha() and len(segment) == 1:
            segments: Iterator[str] = iter(
                string.ascii_uppercase if segment.isupper() else string.ascii_lowercase
            )
        else:
            width = len(segment) if segment.startswith("0") else 1
            segments = (f"{number:0{width}}" for number in count(1))
        return (self._separator.join([*parent_key, segment]) + ending for segment in segments)


class PrefixScheme(CodeScheme):
    """NAICS, ISCO, NACE and ICD: a code starts with its parent's, or is within a range such as 31-33."""

    description = "code prefixes"

    def __init__(self, codes: list[str]) -> None:
        super().__init__(codes)
        ranges = {code: match.groups() for code in codes if (match := RANGE.fullmatch(code))}
        self._ranges = {
            code: (first, last)
            for code, (first, last) in ranges.items()
            if len(first) == len(last) and first <= last
        }
        self._code_by_key = {self.get_stem(code): code for code in codes if code not in self._ranges}
        self._code_by_length = {len(key): code for key, code in self._code_by_key.items()}
        self._lengths = sorted({*self._code_by_length, *(len(first) for first, _ in self._ranges.values())})

    def get_stem(self, code: str) -> str:
        return re.sub(r"[\W_]", "", code)

    def is_valid(self) -> bool:
        return len(self._code_by_key) + len(self._ranges) == len(set(self.codes))

    def find_parent(self, code: str) -> str | None:
        key = self.get_stem(code)
        first, last = self._ranges.get(code, (key, key))
        for length in range(len(first) - 1, 0, -1):
            if first[:length] == last[:length] and (parent := self._code_by_key.get(first[:length])):
                return parent
        enclosing_ranges = [
            (low, high, range_code)
            for range_code, (low, high) in self._ranges.items()
            if range_code != code
            and len(low) <= len(first)
            and low <= first[: len(low)]
            and last[: len(low)] <= high
        ]
        if enclosing_ranges:
            innermost_low = max(enclosing_ranges)[0]
            return min(bounds for bounds in enclosing_ranges if bounds[0] == innermost_low)[2]
        return ROOT_ID if len(first) <= self._lengths[0] else None

    def iter_child_codes(self, parent: str, siblings: list[str]) -> Iterator[str]:
        if parent in self._ranges:
            first, last = self._ranges[parent]
            stems = [first[:-2] + f"{number:02}"[-len(first) :] for number in range(100)]
            stems = [stem for stem in dict.fromkeys(stems) if first <= stem <= last]
        else:
            stems = [self.get_stem(parent)]
        stem_length = len(stems[0]) if stems else 0
        longer_lengths = self._lengths[bisect_right(self._lengths, stem_length) :]
        step = self._lengths[-1] - self._lengths[-2] if self._lengths[1:] else 1
        sibling_lengths = [len(self.get_stem(code)) for code in siblings if code not in self._ranges]
        length = min(sibling_lengths or longer_lengths or [stem_length + step])
        # The punctuation of a code with the same length, or of the longest one, is the template.
        template = self._code_by_length.get(length) or self._code_by_length[max(self._code_by_length)]
        for stem in stems:
            digit_count = length - len(stem)
            for digits in (
                (f"{number:0{digit_count}}" for number in range(1, 10**digit_count)) if digit_count else [""]
            ):
                yield _fill_template(template, stem + digits)


class PaddedScheme(CodeScheme):
    """CPV and UNSPSC: all codes have one length, and a parent has zeros in place of its child's last digits."""

    description = "trailing zeros of codes"

    def __init__(self, codes: list[str]) -> None:
        super().__init__(codes)
        self._has_check_digits = all(map(CHECKED_CODE.fullmatch, codes))
        self._code_by_digits = {self._get_digits(code): code for code in codes}
        self._length = len(self._get_digits(codes[0]))
        self._level_ends: list[int] = []
        if len({re.sub(r"\d", "0", code) for code in codes}) == 1 and self._length > 2:
            self._level_ends = next(filter(self._are_level_ends, self._iter_level_end_choices()), [])

    def _get_digits(self, code: str) -> str:
        return re.sub(r"\D", "", code[:-2] if self._has_check_digits else code)

    def _iter_level_end_choices(self) -> Iterator[list[int]]:
        for widths in PADDED_LEVEL_WIDTHS:
            all_ends = accumulate(chain(widths, repeat(widths[-1])))
            level_ends = list(takewhile(lambda end: end <= self._length, all_ends))
            # Long codes have more than nine top-level classes: 31000000 is not below 30000000.
            if level_ends[1:] and level_ends[-1] == self._length and (widths[0] > 1 or self._length < 6):
                yield level_ends

    def _are_level_ends(self, level_ends: list[int]) -> bool:
        """Return whether most prefixes that end at each level have a code, and do not skip that level."""
        keys = [digits.rstrip("0") for digits in self._code_by_digits]
        for start, end in pairwise([0, *level_ends[:-1]]):
            prefixes = {key[:end] for key in keys if len(key) > end}
            complete_count = sum(
                prefix.ljust(self._length, "0") in self._code_by_digits
                and (not start or int(prefix[start:]) > 0)
                for prefix in prefixes
            )
            if complete_count < 0.75 * len(prefixes):
                return False
        return True

    def is_valid(self) -> bool:
        return bool(self._level_ends) and len(self._code_by_digits) == len(set(self.codes))

    def get_stem(self, code: str) -> str:
        digits = self._get_digits(code)
        return digits[: self._get_level_end(digits)]

    def _get_level_end(self, digits: str) -> int:
        return next(end for end in self._level_ends if end >= len(digits.rstrip("0")))

    def find_parent(self, code: str) -> str | None:
        digits = self._get_digits(code)
        ancestor_ends = [end for end in self._level_ends if end < self._get_level_end(digits)]
        ancestors = (
            self._code_by_digits.get(digits[:end].ljust(self._length, "0")) for end in reversed(ancestor_ends)
        )
        return next(filter(None, ancestors), None) if ancestor_ends else ROOT_ID

    def iter_child_codes(self, parent: str, siblings: list[str]) -> Iterator[str]:
        stem = self.get_stem(parent) if parent else ""
        digit_count = next((end - len(stem) for end in self._level_ends if end > len(stem)), 0)
        for number in range(1, 10**digit_count):
            digits = f"{stem}{number:0{digit_count}}".ljust(self._length, "0")
            if self._has_check_digits:
                digits += str(
                    sum(int(digit) * weight for digit, weight in zip(digits, CHECK_DIGIT_WEIGHTS)) % 10
                )
            yield _fill_template(self.codes[0], digits, r"\d")


SCHEMES: list[type[CodeScheme]] = [PaddedScheme, SegmentScheme, PrefixScheme]


def _fill_template(template: str, characters: str, placeholder: str = r"[^\W_]") -> str:
    """Return `template` with `characters` in place of its `placeholder` matches. Any more are appended."""
    remaining = iter(characters)
    return re.sub(placeholder, lambda _: next(remaining), template) + "".join(remaining)


class CodeHierarchy:
    """The parent of each code in a file, and the allocation of new codes."""

    def __init__(self, scheme: CodeScheme, parent_by_code: dict[str, str], sections: list[str]) -> None:
        self.scheme, self.parent_by_code, self._sections = scheme, parent_by_code, sections

    def allocate_code(self, parent: str, used_ids: set[str]) -> str:
        """Return an unused code that is read as a child of `parent`, and has no existing code below it."""
        siblings = [code for code, code_parent in self.parent_by_code.items() if code_parent == parent]
        if parent == ROOT_ID and self._sections:
            candidates: Iterator[str] = iter(string.ascii_uppercase)
        else:
            candidates = self.scheme.iter_child_codes(
                ROOT_ID if parent in self._sections else parent, siblings
            )
        # A gap may be a retired code, so gaps are used only when no code follows the last sibling.
        last_sibling = max(map(_get_sort_key, siblings), default=[])
        gaps = []
        for candidate in candidates:
            if candidate not in used_ids and candidate not in self.parent_by_code:
                if _get_sort_key(candidate) <= last_sibling:
                    gaps.append(candidate)
                elif self._is_leaf_of(candidate, parent, siblings):
                    return candidate
        for candidate in reversed(gaps):
            if self._is_leaf_of(candidate, parent, siblings):
                return candidate
        raise InputError(
            f"The hierarchy is given by {self.scheme.description}, and no code is free below "
            f"{format_for_message(parent) if parent else 'the top level'}. Nothing was written. "
            "Choose another parent, or add a column of parents to the file."
        )

    def _is_leaf_of(self, code: str, parent: str, siblings: list[str]) -> bool:
        if SECTION.fullmatch(code) and self._sections:
            return True
        if (
            parent in self.parent_by_code
            and parent not in self._sections
            and self.scheme.find_parent(code) != parent
        ):
            return False
        if (parent == ROOT_ID or parent in self._sections) and self.scheme.find_parent(code) != ROOT_ID:
            return False
        # A code that fills a skipped level would become the parent of existing codes.
        stem = self.scheme.get_stem(code)
        return not any(self.scheme.get_stem(sibling).startswith(stem) for sibling in siblings)


def _get_sort_key(code: str) -> list[str]:
    return [part.zfill(12) for part in re.findall(r"\d+|[^\W\d]+", code)]


def detect_code_hierarchy(cells: list[str], is_code_column: bool) -> CodeHierarchy | None:
    """Return the hierarchy that the ids in `cells` give, or None. `is_code_column`: the header says "code"."""
    unique_cells = list(dict.fromkeys(filter(None, cells)))
    codes = list(filter(CODE.fullmatch, unique_cells))
    # A few other cells, such as footnotes, become invalid rows.
    if not codes or len(unique_cells) - len(codes) > 1 + (1 - MIN_COVERAGE) * len(codes):
        return None
    sections = _find_sections(codes)
    scheme_codes = [code for code in codes if code not in sections]
    for scheme_type in SCHEMES:
        scheme = scheme_type(scheme_codes)
        if not scheme.is_valid():
            continue
        parents = {code: scheme.find_parent(code) for code in scheme_codes}
        if _is_complete(parents) and not _are_serial_numbers(parents, is_code_column):
            parent_by_code, section = {}, ROOT_ID
            for code in codes:
                parent_by_code[code] = ROOT_ID if code in sections else parents[code] or section
                section = code if code in sections else section
            return CodeHierarchy(scheme, parent_by_code, sections)
    return None


def _is_complete(parents: dict[str, str | None]) -> bool:
    """Return whether the codes form trees, in which only a few lack their parent."""
    child_count = sum(map(bool, parents.values()))
    missing_count = sum(parent is None for parent in parents.values())
    tree_count = len({parent for parent in parents.values() if parent and parents[parent] == ROOT_ID})
    has_coverage = child_count >= MIN_COVERAGE * (child_count + missing_count)
    return has_coverage and 3 * child_count >= len(parents) and missing_count <= tree_count


def _find_sections(codes: list[str]) -> list[str]:
    """Return the letters that head the other codes by their position, and not as their prefix."""
    letters = [code for code in codes if SECTION.fullmatch(code)]
    # Letters at the end of the file are sections without codes, and tell nothing.
    last_index = max((index for index, code in enumerate(codes) if code not in letters), default=0)
    is_heading = [
        not next_code.startswith(code) and next_code not in letters
        for code, next_code in pairwise(codes[: last_index + 1])
        if code in letters
    ]
    return letters if codes[0] in letters and is_majority(is_heading) else []


def _are_serial_numbers(parents: dict[str, str | None], is_code_column: bool) -> bool:
    """Return whether the codes only count rows, so that 12 is not below 1."""
    matches = [re.fullmatch(r"(\D*)(\d+)", code) for code in parents]
    if not all(matches) or len({match[1] for match in matches if match}) > 1:
        return False
    digit_strings = [match[2] for match in matches if match]
    numbers = list(map(int, digit_strings))
    lengths = sorted(set(map(len, parents)))
    if any(digits.startswith("0") and len(code) > lengths[0] for code, digits in zip(parents, digit_strings)):
        return False  # Zeros pad a serial number only to the shortest length.
    is_dense = 2 * len(numbers) > max(numbers) - min(numbers) + 1
    if is_dense or len(lengths) == 1:
        return is_dense
    # With gaps, serial numbers often lack the code that is one level shorter, and they are in numeric order.
    previous_length = {length: previous for previous, length in pairwise(lengths)}
    is_direct = [len(parent) == previous_length[len(code)] for code, parent in parents.items() if parent]
    return sum(is_direct) < MIN_COVERAGE * len(is_direct) or (
        numbers == sorted(numbers) and not is_code_column
    )
