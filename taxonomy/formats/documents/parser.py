"""Detects how a JSON or YAML document gives its hierarchy, and parses it."""

from ....core.errors import InputError
from ..records import TaxonomyRecords
from ..sources.base import HEAD_ROW_COUNT
from ..sources.json_records import JsonRecordSource
from ..tabular.aliases import PARENT_ROLES, match_role
from ..tabular.parser import parse_table
from ..text_file import TextFile
from .child_id_records import ChildIdDocument
from .document import JsonDocument
from .nested_records import NestedDocument, find_children_key, find_fields
from .values import Container, JsonObject, JsonValue


def parse_document(file: TextFile) -> TaxonomyRecords:
    """Return the records of a JSON, JSON Lines or YAML file."""
    document = JsonDocument(file)
    if _is_json_ld(document):
        from ..rdf.parser import parse_rdf  # Importing rdflib is slow.

        return parse_rdf(file, "json-ld")
    _raise_if_edge_list(document)
    records = _parse_layout(document)
    # `JsonDocument.format_value` leaves an object as JSON if it cannot select one of its texts.
    for index, name in enumerate(records.names):
        if name.startswith('{"'):
            raise InputError(
                f"{records.format_source_position(index)}: the name is the object {name[:100]}. "
                "Pass --language with one of its keys, or --name-column with another key."
            )
    return records


def has_nested_records(document: JsonDocument) -> bool:
    """Return whether `document` may be more than a flat list of records or names."""
    objects, _ = _list_top_objects(document)
    return (
        _is_json_ld(document)
        or has_child_lists(document)
        or not all(map(document.is_record, objects[:HEAD_ROW_COUNT]))
    )


def has_child_lists(document: JsonDocument) -> bool:
    """Return whether one of the first records of `document` lists its children."""
    objects, _ = _list_top_objects(document)
    return any(find_children_key(document, item) for item in objects[:HEAD_ROW_COUNT])


def _list_top_objects(document: JsonDocument) -> tuple[list[JsonObject], bool]:
    """Return the objects at the top of the content, and whether they are the values of an object of records."""
    content = document.content
    is_keyed = isinstance(content, dict) and all(map(document.is_record, content.values()))
    if isinstance(content, dict):
        items: list[JsonValue] = list(content.values()) if is_keyed else [content]
    else:
        items = content if isinstance(content, list) else []
    return [item for item in items if isinstance(item, dict)], is_keyed


def _parse_layout(document: JsonDocument) -> TaxonomyRecords:
    content = document.content
    objects, is_keyed = _list_top_objects(document)
    if objects and not any(map(document.is_record, objects)):
        # Names are keys, as in {"Men": ["Tops"]} or [{"Men": ["Tops"]}], or each record is wrapped in an object.
        if objects[0] is content:
            _raise_if_columnar(document, objects[0])
        has_names_as_keys = objects[0] is content or all(_is_named_branch(item) for item in objects)
        if has_names_as_keys or find_fields(document, objects[0]):
            return NestedDocument(document).build_records()

    children_key = next(filter(None, (find_children_key(document, item) for item in objects)), None)
    if children_key and isinstance(content, dict | list):
        if linked := _detect_child_ids(document, content, objects, children_key):
            return linked.build_records()
        # Flat records with parents may list their children in another form, such as by name.
        if not is_keyed and _count_distinct_parents(document, objects) < 2:
            return NestedDocument(document).build_records()
    return parse_table(JsonRecordSource(document, content), document.file.options)


def _is_named_branch(item: JsonObject) -> bool:
    return len(item) == 1 and all(isinstance(value, dict | list | None) for value in item.values())


def _detect_child_ids(
    document: JsonDocument, content: Container, objects: list[JsonObject], children_key: str
) -> ChildIdDocument | None:
    """Return the records if they list child ids: in `content`, or in the lists of the groups that it holds."""
    if objects[0] is not content and all(map(document.is_record, objects)):
        linked = ChildIdDocument(document, [content], children_key)
        if linked.is_linked_by_id():
            return linked
    lists: list[Container] = [
        items for group in objects if isinstance(items := group.get(children_key), list)
    ]
    members = [member for items in lists for member in items if isinstance(member, dict)]
    member_key = next(filter(None, (find_children_key(document, member) for member in members)), children_key)
    if member_key != children_key and all(map(document.is_record, members)):
        linked = ChildIdDocument(document, lists, member_key)
        if linked.is_linked_by_id():
            return linked
    return None


def _list_roles(record: JsonObject) -> dict[str, str]:
    return {key: match.role for key in record if (match := match_role(key))}


def _count_distinct_parents(document: JsonDocument, records: list[JsonObject]) -> int:
    keys = {key for record in records for key, role in _list_roles(record).items() if role in PARENT_ROLES}
    return max(
        (len({document.format_value(record.get(key)) for record in records}) for key in keys), default=0
    )


def _raise_if_columnar(document: JsonDocument, mapping: JsonObject) -> None:
    roles = set(_list_roles(mapping).values())
    if roles & {"name", "path"} and roles & {"id", *PARENT_ROLES}:
        raise InputError(
            f"{document.source} holds a table column by column. Save it as a list of records "
            '(in pandas, orient="records") or as CSV.'
        )


def _raise_if_edge_list(document: JsonDocument) -> None:
    """Refuse {"nodes": [...], "edges": [...]}: neither the direction nor the meaning of its edges is known."""
    content = document.content
    candidates = [
        *(wrapper for wrapper, _ in document.wrappers),
        *(content[:1] if isinstance(content, list) else [content]),
    ]
    for candidate in candidates:
        if isinstance(candidate, dict) and isinstance(candidate.get("nodes"), list):
            edges = candidate.get("edges") or candidate.get("links")
            if isinstance(edges, list):
                raise InputError(
                    f"{document.source} has a list of nodes and a separate list of edges, which is not supported. "
                    "Export it as OBO or OWL, or as records with id, name and parent_id."
                )


def _is_json_ld(document: JsonDocument) -> bool:
    """Return whether a JSON file is JSON-LD in flattened or expanded form. Framed JSON-LD is read as records."""
    if document.is_yaml or document.is_sequence:
        return False
    top_value = document.top_values[0]
    if isinstance(top_value, dict):
        return "@graph" in top_value and "@context" in top_value
    first_item = top_value[0] if top_value and isinstance(top_value, list) else None
    return isinstance(first_item, dict) and "@id" in first_item and any("://" in key for key in first_item)
