"""Documents that nest children in their parent: as records, or as names in {"Men": {"Tops": ["Tees"]}}."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from ....core.errors import InputError
from ....core.text import format_for_message
from ...graph import MAX_DEPTH
from ...patch import ROOT_ID, TaxonomyPatch
from ...taxonomy import PATH_SEPARATOR
from ..file_values import FileValue
from ..records import MAIN_FILE, TaxonomyRecords
from ..tabular.aliases import match_role, normalize_header
from ..tabular.cells import decode_entities
from .document import JsonDocument, format_stored_value, iter_file_values
from .editor import DocumentEditor
from .record_schema import PositionFields, RecordSchema
from .record_writer import RecordWriter
from .values import JsonObject, JsonValue, Unquoted

CHILDREN_KEY = re.compile("child.*|sub.+|narrower|items|nodes|categories")
FIELDS_KEY = re.compile("category|concept|term|node|data|attributes|fields")


@dataclass(eq=False)
class _Node:
    """One occurrence of a concept."""

    value: JsonValue
    """The record, or what follows the name in a mapping. A name in a list has None."""
    item: JsonValue = None
    """What its parent's list holds for it: a record, a name, or a mapping that has its name as a key."""
    key: str = ""
    """The name as written, if the node is not a record."""
    fields: JsonObject | None = None
    """The record, or the object in it that has the name and id. None if the node is not a record."""
    id: str = ROOT_ID
    name: str = ""
    children: list[_Node] = field(default_factory=list)


def find_children_key(document: JsonDocument, record: JsonObject) -> str | None:
    """Return the key of the non-empty list of children in `record`, or None."""
    lists = {key: value for key, value in record.items() if value and isinstance(value, list)}
    named_keys = [key for key in lists if CHILDREN_KEY.fullmatch(normalize_header(key))]
    recursive_keys = [
        key
        for key, (first_item, *_) in lists.items()
        if isinstance(first_item, dict)
        and key in first_item
        and document.is_record(first_item)
        and not match_role(key)
    ]
    named_keys.sort(key=lambda key: not normalize_header(key).startswith("child"))
    return next(iter(named_keys + recursive_keys), None)


def find_fields(document: JsonDocument, value: JsonObject) -> JsonObject | None:
    """Return `value` if it is a record, or the record in {"category": {...}, "children": [...]}, else None."""
    if document.is_record(value):
        return value
    inner_records = (
        item for key, item in value.items() if FIELDS_KEY.fullmatch(key) and isinstance(item, dict)
    )
    return next(filter(document.is_record, inner_records), None)


def _list_unread_record_warnings(
    document: JsonDocument, records: list[JsonObject], children_keys: Collection[str]
) -> list[str]:
    """Return a warning for each key, other than `children_keys`, under which `records` hold more records.

    Raises:
        InputError: The key is one for children, but its value is an object instead of a list.
    """
    counts: Counter[str] = Counter()
    for record in records:
        for key, value in record.items():
            if not value or not isinstance(value, dict | list) or match_role(key):
                continue
            if isinstance(value, list):
                counts[key] += 0 if key in children_keys else sum(map(document.is_record, value))
            elif re.fullmatch("children|subcategories", normalize_header(key)):
                raise InputError(
                    f"{document.source}: {format_for_message(key)} holds an object. Make it a list of records."
                )
    return [
        f"{count:,} record(s) under the key {format_for_message(key)} are not read as concepts."
        for key, count in counts.items()
        if count
    ]


class NestedDocument:
    """The tree of a nested document."""

    def __init__(self, document: JsonDocument) -> None:
        self.document = document
        self.root = _Node(document.content)
        self.edges: list[tuple[_Node, _Node]] = []
        """Each (parent, child), in document order."""
        self.children_keys: dict[str, None] = {}
        self._add_children(self.root, document.content, depth=1)
        records = [child.fields for _, child in self.edges if child.fields is not None]
        self.schema = RecordSchema(document, records, set(self.children_keys))

    def get_children_key(self, record: JsonObject) -> str | None:
        """Return the key of a record's children. One that other records use takes precedence."""
        known_keys = (key for key in self.children_keys if record.get(key) and isinstance(record[key], list))
        return next(known_keys, None) or find_children_key(self.document, record)

    def _add_children(self, parent: _Node, value: JsonValue, depth: int) -> None:
        for item in value if isinstance(value, list) else [value]:
            for child, grandchildren in self._parse_item(parent, item):
                if depth > MAX_DEPTH:
                    raise self.document.build_depth_error()
                parent.children.append(child)
                self.edges.append((parent, child))
                self._add_children(child, grandchildren, depth + 1)

    def _parse_item(self, parent: _Node, item: JsonValue) -> list[tuple[_Node, JsonValue]]:
        """Return the nodes in one list item, each with the value that holds its children."""
        if not isinstance(item, dict):
            return [] if item is None else [(_Node(None, item, self.document.format_value(item)), None)]
        children_key = self.get_children_key(item)
        fields = find_fields(self.document, item)
        if fields is not None or parent.fields is not None:
            if children_key:
                self.children_keys[children_key] = None
            return [(_Node(item, item, fields=fields or item), item[children_key] if children_key else None)]
        return [
            (_Node(value, item, key), value if isinstance(value, dict | list) else None)
            for key, value in item.items()
        ]

    def build_records(self) -> TaxonomyRecords:
        """Return one record per node. Without ids in the document, paths serve as ids."""
        schema = self.schema
        edge_indices: list[int] = []
        records = TaxonomyRecords(
            "; ".join([f"nested {self.document.format_name}", *schema.format_keys()]),
            format_source_position=lambda index: self._format_source_position(edge_indices[index]),
            serialize_patched=lambda patch: {MAIN_FILE: _NestedWriter(self, patch).serialize_document()},
            list_values=self._iter_values,
            has_ids="id" in schema.key_by_role,
            warnings=self.document.warnings,
        )
        for index, (parent, node) in enumerate(self.edges):
            fields = node.fields or {}
            node.name = decode_entities([node.key.strip()])[0] or schema.read_field(fields, "name")
            node.id = schema.read_field(fields, "id")
            if not node.name or (records.has_ids and not node.id):
                cause = "is not a record with an id, as others are" if node.name else "has no name"
                subject = format_for_message(node.name) if node.name else "this concept"
                records.row_errors.append(f"{self._format_source_position(index)}: {subject} {cause}.")
                node.id = node.id or f"\0{index}"
                records.invalid_ids.add(node.id)
                continue
            edge_indices.append(index)
            node.id = node.id or (parent.id + PATH_SEPARATOR if parent.id else "") + node.name
            description = node.value if _is_string(node.value) else schema.read_field(fields, "description")
            records.add_concept(
                node.id, [parent.id], node.name, str(description), schema.read_synonyms(fields)
            )
        self._raise_if_not_nested(records)
        records.warnings += _list_unread_record_warnings(self.document, schema.records, self.children_keys)
        return records

    def _raise_if_not_nested(self, records: TaxonomyRecords) -> None:
        """Refuse records that are linked in another way than by nesting, which would lose those links."""
        top_nodes = [node for node in self.root.children if node.fields is not None]
        top_labels = {label for node in top_nodes for label in (node.id, node.name)}
        listed_names = [child.name for node in top_nodes for child in node.children if child.fields is None]
        if listed_names and top_labels.issuperset(listed_names):
            raise InputError(
                f"{self.document.source}: the children are the names of other records. Give each record an id, "
                "and list the children by id."
            )
        known_ids = set(records.ids) if records.has_ids else set()
        for index, (parent, node) in enumerate(self.edges):
            parent_id = self.schema.read_field(node.fields or {}, "parent_id")
            parent_id = parent_id or self.schema.read_field(node.fields or {}, "parent")
            if parent is self.root and parent_id != node.id and parent_id in known_ids:
                raise InputError(
                    f"{self._format_source_position(index)}: {format_for_message(node.name)} names the parent "
                    f"{format_for_message(parent_id)}, but is not nested in it. Save a plain list of records."
                )

    def _format_source_position(self, index: int) -> str:
        parent, node = self.edges[index]
        position = f"under {format_for_message(parent.name)}" if parent.id else "top level"
        own_id = self.schema.read_field(node.fields or {}, "id")
        return f"{self.document.source}, {position}" + (
            f", id {format_for_message(own_id)}" if own_id else ""
        )

    def _iter_values(self) -> Iterator[FileValue]:
        yield from self.document.iter_wrapper_values()
        for _, node in self.edges:
            if node.fields is None:
                yield FileValue(node.id, "name", node.key)
                if node.value is not None and not isinstance(node.value, dict | list):
                    yield FileValue(node.id, "value", format_stored_value(node.value))
                continue
            yield from self.schema.iter_values(node.fields, node.id)
            if node.fields is not node.value and isinstance(node.value, dict):
                siblings = {key: value for key, value in node.value.items() if key not in self.children_keys}
                yield from iter_file_values(siblings, node.id, {}, {id(node.fields)})


def _is_string(value: JsonValue) -> bool:
    return isinstance(value, str) and not isinstance(value, Unquoted)


class _NestedWriter:
    """Applies a patch to copies of the nodes' lists of children, and then those lists to the document."""

    def __init__(self, nested: NestedDocument, patch: TaxonomyPatch) -> None:
        self._nested, self._patch, self._schema = nested, patch, nested.schema
        self._editor = DocumentEditor(nested.document)
        self._writer = RecordWriter(self._editor, nested.schema.records)
        nodes = [node for _, node in nested.edges]
        self._node_by_id = {node.id: node for node in reversed(nodes)} | {ROOT_ID: nested.root}
        record_by_id = {node.id: node.fields for node in nodes if node.fields is not None}
        self._position_fields = PositionFields(self._schema, self._writer, record_by_id, patch)
        self._new_parent_ids = {parent_id for parent_id, _ in patch.list_new_edges()}
        self._children: dict[_Node, list[_Node]] = {}
        self._children_key = next(iter(nested.children_keys), "children")
        self._example_record = next((node for node in nodes if node.fields is not None), None)
        self._leaf_children: JsonObject = {}  # What a record without children has under `_children_key`, if anything.
        for node in nodes:
            if node.fields is not None and isinstance(node.value, dict) and not node.children:
                if self._children_key in node.value:
                    self._leaf_children = {self._children_key: node.value[self._children_key]}
                break
        self._has_descriptions = any(_is_string(node.value) for node in nodes)
        # The style of a name that gets children: a mapping in a list, or a mapping instead of the list.
        self._has_mappings_in_lists = any(
            isinstance(parent.value, list) and isinstance(node.item, dict) for parent, node in nested.edges
        )
        self._has_lists_of_names = any(isinstance(node.item, str) for node in nodes)
        self._example_leaf = next(
            (
                node.value
                for node in nodes
                if not node.value and node.fields is None and isinstance(node.item, dict)
            ),
            {},
        )

    def serialize_document(self) -> bytes:
        patch = self._patch
        for addition in patch.additions.values():
            for parent_id in addition.parent_ids:
                node = self._build_new_node(addition.id)
                self._node_by_id.setdefault(addition.id, node)
                self._attach_node(node, parent_id)
        relinked_ids = patch.find_relinked_ids()
        for parent, node in self._nested.edges:
            parent_id = patch.map_parent(node.id, parent.id)
            if parent_id != parent.id:
                self._edit_children(parent).remove(node)
                self._attach_node(node, parent_id)
            elif node.id in relinked_ids and node.fields is not None:
                self._position_fields.update_record(node.fields, node.id, [parent_id])
        for concept_id in patch.moves:
            for parent_id in patch.get_extra_parents(concept_id):
                self._attach_node(self._copy_without_children(self._node_by_id[concept_id]), parent_id)
        for concept_id, synonyms in patch.new_synonyms.items():
            if (fields := self._node_by_id[concept_id].fields) is not None:
                self._schema.add_synonyms(self._writer, fields, synonyms)
        self._editor.replace_content(self._build_children_value(self._nested.root))
        return self._editor.serialize_document()

    def _edit_children(self, node: _Node) -> list[_Node]:
        if node not in self._children:
            self._children[node] = list(node.children)
        return self._children[node]

    def _attach_node(self, node: _Node, parent_id: str) -> None:
        self._edit_children(self._node_by_id[parent_id]).append(node)
        if node.fields is not None:
            self._position_fields.update_record(node.fields, node.id, [parent_id])

    def _build_new_node(self, concept_id: str) -> _Node:
        addition = self._patch.additions[concept_id]
        if self._example_record is None:
            value = addition.description if self._has_descriptions and addition.description else None
            # A description takes the place of the children, so an inner node cannot have one.
            is_parent = concept_id in self._new_parent_ids
            return _Node(None if is_parent else value, key=addition.name, id=concept_id, name=addition.name)
        node = self._wrap_fields(self._schema.build_record(self._writer, addition), concept_id)
        if isinstance(node.value, dict):
            node.value |= {key: _copy_empty(value) for key, value in self._leaf_children.items()}
        return node

    def _wrap_fields(self, fields: JsonObject, concept_id: str) -> _Node:
        example, record = self._example_record, fields
        if example and example.fields is not example.value and isinstance(example.value, dict):
            record = {key: fields for key, value in example.value.items() if value is example.fields}
        return _Node(record, record, fields=fields, id=concept_id)

    def _copy_without_children(self, node: _Node) -> _Node:
        if node.fields is None:
            return _Node(None, key=node.key, id=node.id, name=node.name)
        fields = self._editor.get_current(node.fields)
        children_keys = self._nested.children_keys
        return self._wrap_fields(
            {key: [] if key in children_keys else value for key, value in fields.items()}, node.id
        )

    def _build_children_value(self, parent: _Node) -> JsonValue:
        """Return the list or mapping of a node's children. It is the original container if that can hold them."""
        container = parent.value
        if parent.fields is not None and isinstance(container, dict):
            container = container.get(self._nested.get_children_key(container) or self._children_key)
        children = self._children.get(parent, parent.children)
        values = [self._build_node_value(child) for child in children]
        if parent not in self._children and all(
            value is child.value for child, value in zip(children, values)
        ):
            return container

        is_top_record = (
            parent is self._nested.root and isinstance(container, dict) and parent.children[0].fields
        )
        if is_top_record and len(values) == 1:
            return values[0]
        if self._is_written_as_list(parent, container, values):
            items = self._editor.edit_container(container if isinstance(container, list) else [])
            items[:] = [self._build_item(child, value) for child, value in zip(children, values)]
            return container if isinstance(container, list) else items
        mapping = self._editor.edit_container(container if isinstance(container, dict) else {})
        mapping.clear()
        for child, value in zip(children, values):
            is_bare_name = value is None and not isinstance(child.item, dict)
            mapping[child.key] = _copy_empty(self._example_leaf) if is_bare_name else value
        return container if isinstance(container, dict) else mapping

    def _is_written_as_list(self, parent: _Node, container: JsonValue, child_values: list[JsonValue]) -> bool:
        children = self._children.get(parent, parent.children)
        if parent.fields is not None or any(child.fields is not None for child in children):
            return True
        if isinstance(container, dict):
            return False
        if self._has_mappings_in_lists:
            return True
        return not any(child_values) and (isinstance(container, list) or self._has_lists_of_names)

    def _build_node_value(self, node: _Node) -> JsonValue:
        """Return what `node.value` is after the patch."""
        if node not in self._children and not node.children:
            return node.value
        if node.fields is None and node.value and not isinstance(node.value, dict | list):
            raise InputError(
                f"{self._nested.document.source}: {format_for_message(node.name)} has the value "
                f"{format_stored_value(node.value)} where its children would go, so nothing was written. "
                'Use records such as {"name": ..., "description": ..., "children": [...]}.'
            )
        children_value = self._build_children_value(node)
        if node.fields is not None and isinstance(record := node.value, dict):
            key = self._nested.get_children_key(record) or self._children_key
            if record.get(key) is not children_value:
                self._editor.edit_container(record)[key] = children_value
            return record
        return children_value

    def _build_item(self, node: _Node, value: JsonValue) -> JsonValue:
        """Return the list item for a node whose value is now `value`."""
        if node.fields is not None:
            return value
        if isinstance(node.item, dict) and len(node.item) == 1:
            if value is not node.value:
                self._editor.edit_container(node.item)[node.key] = value
            return node.item
        if value is None:
            return node.item if isinstance(node.item, str) else node.key
        if self._example_record is not None:
            return {self._schema.key_by_role["name"]: node.key, self._children_key: value}
        return {node.key: value}


def _copy_empty(value: JsonValue) -> JsonValue:
    return value.copy() if isinstance(value, dict | list) else None
