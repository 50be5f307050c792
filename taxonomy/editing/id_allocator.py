"""Chooses the id of each new concept: its own if that suits the file, else a generated one."""

import re

from ..formats.id_generator import PREFIXED_NUMBER, IdGenerator, is_majority
from ..formats.records import TaxonomyRecords

INTEGER = re.compile(r"[0-9]+")
IRI = re.compile(r"\w+://[^\s<>\"{}|^`\\]+|urn:[\w:./-]+")
PREFIXED_NAME = re.compile(r"\w+:[^\s<>\"{}|^`\\]+")
ID_KINDS = [INTEGER, IRI, PREFIXED_NUMBER, PREFIXED_NAME, re.compile(r"\S+"), re.compile(".*", re.DOTALL)]
"""Narrowest first."""
ROW_NUMBER = re.compile(r"(?P<prefix>row-)?[1-9][0-9]*")
"""The ids that queries get when they have none."""


class IdAllocator:
    """Allocates ids that collide neither with the file's nor with those that other queries will keep."""

    def __init__(self, records: TaxonomyRecords, query_ids: set[str]) -> None:
        self._has_ids = records.has_ids
        self._query_ids = query_ids
        self._allocate_code = records.allocate_id
        self._used_codes = {*records.ids, *records.reserved_ids}
        self._generator = IdGenerator(records.ids, records.parents, {*records.reserved_ids, *records.parents})
        self._id_kind = next(kind for kind in ID_KINDS if is_majority(map(kind.fullmatch, records.ids)))

    def allocate_id(self, query_id: str, name: str, parent_id: str) -> str:
        """Reserve and return the id of the query `query_id` in the patched taxonomy."""
        if not self._has_ids:
            return f"\0{query_id}"  # Never written: the file identifies concepts by name or path.
        if self._allocate_code:
            code = self._allocate_code(parent_id, self._used_codes)
            self._used_codes.add(code)
            return code
        if self._can_keep(query_id):
            self._generator.reserve_id(query_id)
            return query_id
        return self._generator.generate_id(name, parent_id, is_excluded=self._is_kept_by_query)

    def _is_kept_by_query(self, concept_id: str) -> bool:
        return concept_id in self._query_ids and self._can_keep(concept_id)

    def _can_keep(self, query_id: str) -> bool:
        if self._generator.is_used(query_id) or not self._id_kind.fullmatch(query_id):
            return False
        if match := ROW_NUMBER.fullmatch(query_id):
            # Queries without ids are numbered from 1, so such a number is the user's id only if 1 is absent.
            is_user_id = not match["prefix"] and "1" not in self._query_ids
            return is_user_id and self._id_kind is INTEGER and int(query_id) > self._generator.min_number
        return True
