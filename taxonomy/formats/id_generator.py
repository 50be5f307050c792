"""Generates unused ids in the style of those that a file has."""

import re
import unicodedata
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import count

NUMBERED_ID = re.compile(r"(?P<prefix>.*?)(?P<number>[0-9]{1,18})", re.DOTALL)
UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$", re.IGNORECASE)
PREFIXED_NUMBER = re.compile(r"\w+:[0-9]+")
CHILD_SUFFIX = re.compile(r"(?P<separator>[\W_]?)(?P<number>[0-9]+)")
"""What a child's id appends to its parent's, as in ap-2-1 under ap-2, or 1111 under 111."""
LOCAL_NAME = re.compile(r"[^/#:]*$")

WORD_CASES: list[Callable[[list[str]], list[str]]] = [
    lambda words: [word.casefold() for word in words],
    lambda words: [word.upper() for word in words],
    lambda words: [word[:1].upper() + word[1:] for word in words],
    lambda words: [words[0].casefold(), *(word[:1].upper() + word[1:] for word in words[1:])],
]
LOWER_CASE, UPPER_CASE, TITLE_CASE, CAMEL_CASE = WORD_CASES


def is_majority(matches: Iterable[object]) -> bool:
    """Return whether more than half of `matches` are true."""
    counts = Counter(map(bool, matches))
    return counts[True] > counts[False]


def get_mode[T](values: Iterable[T], default: T) -> T:
    """Return the most frequent of `values`, the first one in a tie, or `default` if there is none."""
    return next((value for value, _ in Counter(values).most_common(1)), default)


class IdGenerator:
    """Continues a file's ids: hierarchical codes, UUIDs, serial numbers, or else slugs of the name."""

    def __init__(self, ids: Sequence[str], parent_ids: Sequence[str], reserved_ids: Iterable[str]) -> None:
        """Infer the style from `ids` and the parallel `parent_ids`. `reserved_ids` are only avoided."""
        self._ids = list(dict.fromkeys(ids))
        self._used_ids: set[str] = set()
        self._max_number_by_prefix: Counter[str] = Counter()
        for used_id in (*self._ids, *reserved_ids):
            self.reserve_id(used_id)
        self._has_uuids = is_majority(map(UUID.search, self._ids))

        numbered = [match for concept_id in self._ids if (match := NUMBERED_ID.fullmatch(concept_id))]
        self._prefix = get_mode((match["prefix"] for match in numbered), "")
        numbers = [match["number"] for match in numbered if match["prefix"] == self._prefix]
        self._is_numbered = 2 * len(numbers) > len(self._ids) or is_majority(
            map(PREFIXED_NUMBER.fullmatch, self._ids)
        )
        self._number_width = min((len(n) for n in numbers if n.startswith("0") and n != "0"), default=1)
        self.min_number = min((int(number) for number in numbers if number != "0"), default=0)

        edges = [(parent_id, child_id) for child_id, parent_id in zip(ids, parent_ids) if parent_id]
        self._suffixes_by_parent: dict[str, list[re.Match[str]]] = defaultdict(list)
        for parent_id, child_id in edges:
            if child_id.startswith(parent_id) and (
                suffix := CHILD_SUFFIX.fullmatch(child_id[len(parent_id) :])
            ):
                self._suffixes_by_parent[parent_id].append(suffix)
        self._is_hierarchical = 2 * sum(map(len, self._suffixes_by_parent.values())) > len(edges)
        self._suffix_styles: dict[int, tuple[str, int]] = {}

    def is_used(self, concept_id: str) -> bool:
        """Return whether the file mentions `concept_id`, or it was reserved since."""
        return concept_id.casefold() in self._used_ids  # Some formats match ids in any letter case.

    def reserve_id(self, concept_id: str) -> None:
        """Mark `concept_id` as used."""
        self._used_ids.add(concept_id.casefold())
        if match := NUMBERED_ID.fullmatch(concept_id):
            prefix = match["prefix"]
            self._max_number_by_prefix[prefix] = max(self._max_number_by_prefix[prefix], int(match["number"]))

    def generate_id(
        self, name: str, parent_id: str = "", is_excluded: Callable[[str], bool] | None = None
    ) -> str:
        """Reserve and return an unused id for a concept called `name` under `parent_id`."""
        concept_id = next(
            candidate
            for candidate in self._iter_candidates(name, parent_id)
            if not self.is_used(candidate) and not (is_excluded and is_excluded(candidate))
        )
        self.reserve_id(concept_id)
        return concept_id

    def _iter_candidates(self, name: str, parent_id: str) -> Iterator[str]:
        if parent_id and self._is_hierarchical:
            yield from self._iter_child_codes(parent_id)
        for attempt in count(1):
            if self._has_uuids:
                yield self._format_uuid(uuid.uuid5(uuid.NAMESPACE_URL, f"{parent_id} {name} {attempt}"))
            elif self._is_numbered:
                number = self._max_number_by_prefix[self._prefix] + attempt
                yield f"{self._prefix}{number:0{self._number_width}}"
            else:
                yield self._format_slug(name, attempt)

    def _iter_child_codes(self, parent_id: str) -> Iterator[str]:
        """Yield the parent's id followed by a number, in the form of the siblings or else of the cousins."""
        siblings = self._suffixes_by_parent.get(parent_id, [])
        separator, width = _get_suffix_style(siblings) if siblings else self._get_cousin_style(len(parent_id))
        if separator:
            numbers: Iterable[int] = count(self._max_number_by_prefix[parent_id + separator] + 1)
        else:
            # One more digit would be the code of a grandchild, so gaps are used once the last number is taken.
            next_number = max((int(suffix["number"]) for suffix in siblings), default=0) + 1
            numbers = (
                number for span in (range(next_number, 10**width), range(1, next_number)) for number in span
            )
        for number in numbers:
            yield f"{parent_id}{separator}{number:0{width}}"

    def _get_cousin_style(self, parent_length: int) -> tuple[str, int]:
        if parent_length not in self._suffix_styles:
            groups = self._suffixes_by_parent
            parent_ids = [parent_id for parent_id in groups if len(parent_id) == parent_length] or list(
                groups
            )
            cousins = [suffix for parent_id in parent_ids for suffix in groups[parent_id]]
            self._suffix_styles[parent_length] = _get_suffix_style(cousins)
        return self._suffix_styles[parent_length]

    def _format_uuid(self, value: uuid.UUID) -> str:
        example = next(match for concept_id in self._ids if (match := UUID.search(concept_id)))
        text = str(value) if "-" in example[0] else value.hex
        return example.string[: example.start()] + (text.upper() if example[0].isupper() else text)

    def _format_slug(self, name: str, attempt: int) -> str:
        namespace, separator, convert_case, is_ascii = self._slug_style
        if is_ascii:
            name = unicodedata.normalize("NFKD", name.replace("ß", "ss")).encode("ascii", "ignore").decode()
        words = re.findall(r"[^\W_]+", name) or ["concept"]
        return namespace + separator.join(convert_case(words + [str(attempt)] * (attempt > 1)))

    @cached_property
    def _slug_style(self) -> tuple[str, str, Callable[[list[str]], list[str]], bool]:
        """The ids' common prefix, word separator and letter case, and whether they are all ASCII."""
        namespaces = [LOCAL_NAME.sub("", concept_id) for concept_id in self._ids]
        namespace = get_mode(namespaces, "")
        local_names = [
            concept_id.removeprefix(namespace)
            for concept_id, own_namespace in zip(self._ids, namespaces)
            if own_namespace == namespace
        ]
        if len(local_names) == 1 < len(self._ids):
            namespace = ""
        word_prefixes = {re.sub(r"(?<=[-_.]).*", "", local_name) for local_name in local_names}
        if len(word_prefixes) == 1 and len(local_names) > 2:  # as in cat_shoes, cat_hats, cat_bags
            namespace += word_prefixes.pop()
        convert_case = get_mode(map(_get_word_case, local_names), LOWER_CASE)
        has_joined_words = any(re.search("[a-z][A-Z]", local_name) for local_name in local_names)
        if has_joined_words and convert_case is LOWER_CASE:
            convert_case = CAMEL_CASE
        separators = [match[0] for local_name in local_names if (match := re.search(r"[-_. ]", local_name))]
        separators += [""] * sum(bool(re.search("[a-z][A-Z]", local_name)) for local_name in local_names)
        default_separator = {LOWER_CASE: "-", UPPER_CASE: "_"}.get(convert_case, "")
        return (
            namespace,
            get_mode(separators, default_separator),
            convert_case,
            all(map(str.isascii, self._ids)),
        )


def _get_suffix_style(suffixes: list[re.Match[str]]) -> tuple[str, int]:
    """Return the separator and the minimum number of digits of matches of `CHILD_SUFFIX`."""
    separator = get_mode((suffix["separator"] for suffix in suffixes), "")
    return separator, min(len(suffix["number"]) for suffix in suffixes)


def _get_word_case(local_name: str) -> Callable[[list[str]], list[str]]:
    if local_name.isupper():
        return UPPER_CASE
    return TITLE_CASE if local_name[:1].isupper() else LOWER_CASE
