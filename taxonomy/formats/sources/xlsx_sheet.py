"""The XML of one sheet in an .xlsx package: the formulas, styles and number formats that calamine omits."""

import hashlib
import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from xml.etree import ElementTree

# Sheets are matched as text, because an XML library would rewrite every namespace prefix on saving.
PREFIX = r"(?:\w+:)?"
SHEET_DATA = re.compile(rf"<(?P<prefix>{PREFIX})sheetData\s*>(?P<rows>.*)</{PREFIX}sheetData>", re.DOTALL)
ROW = re.compile(rf"<{PREFIX}row\b(?P<attributes>[^>]*?)(?:/>|>(?P<content>.*?)</{PREFIX}row>)", re.DOTALL)
CELL = re.compile(rf"<{PREFIX}c\b(?P<attributes>[^>]*?)(?:/>|>(?P<content>.*?)</{PREFIX}c>)", re.DOTALL)
FORMULA = re.compile(rf"<{PREFIX}f\b[^>]*?(?:/>|>.*?</{PREFIX}f>)", re.DOTALL)
ATTRIBUTE = re.compile(r"""([\w:]+)\s*=\s*["']([^"']*)["']""")
RANGE_END = re.compile(
    rf'(?P<start><{PREFIX}(?:table|autoFilter)\b[^>]*?\sref="[A-Z]+\d+:[A-Z]+)(?P<row>\d+)'
)
DIMENSION = re.compile(rf"<{PREFIX}dimension\b[^>]*/>")
MERGED_RANGES = re.compile(rf"<{PREFIX}mergeCells\b.*?</{PREFIX}mergeCells>", re.DOTALL)
RECALCULATION_FLAG = re.compile(r'\sfullCalcOnLoad="\w*"')
BUILT_IN_FORMATS = {"2": "0.00"}
CODE_FORMAT = re.compile(r'(?=.*0.|.+0)(?:[0.\- ]|\\.|"[^"]*")+')
"""A number format of zeros and literals alone, such as 000 or 00\\.00, by which a sheet shows codes."""


def format_cell_reference(row_number: int, column: int) -> str:
    """Return a reference such as "B5", from a 1-based row number and a 0-based column."""
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row_number}"


def parse_column(reference: str) -> int:
    """Return the 0-based column of a reference such as "B5"."""
    number = 0
    for letter in reference.rstrip("0123456789"):
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def format_number(value: float, number_format: str) -> str | None:
    """Return `value` as a `CODE_FORMAT` shows it, or None if that would round it."""
    tokens = re.findall(r'\\.|"[^"]*"|.', number_format)
    decimal_count = tokens[tokens.index(".") :].count("0") if "." in tokens else 0
    text = f"{value:.{decimal_count}f}"
    if value < 0 or float(text) != value or "0" not in tokens:
        return None
    digits = text.replace(".", "").zfill(tokens.count("0"))
    # The first placeholder takes all digits that have none of their own.
    first_length = len(digits) - tokens.count("0") + 1
    groups = iter([digits[:first_length], *digits[first_length:]])
    return "".join(next(groups) if token == "0" else token.removeprefix("\\").strip('"') for token in tokens)


@dataclass(frozen=True)
class XmlElement:
    """A row or a cell."""

    attributes: dict[str, str]
    content: str

    @classmethod
    def from_match(cls, match: re.Match[str]) -> XmlElement:
        """Return the element that `ROW` or `CELL` matched."""
        return cls(dict(ATTRIBUTE.findall(match["attributes"])), match["content"] or "")

    @property
    def formula(self) -> str:
        """The XML of the first formula in it, or ""."""
        match = FORMULA.search(self.content)
        return match[0] if match else ""

    def parse_cells(self) -> dict[int, XmlElement]:
        """Return the cells of a row, by column."""
        cells, column = {}, -1
        for cell in map(XmlElement.from_match, CELL.finditer(self.content)):
            column = parse_column(cell.attributes["r"]) if "r" in cell.attributes else column + 1
            cells[column] = cell
        return cells


class XlsxSheet:
    """One sheet, and the parts of its package that refer to it."""

    def __init__(self, content: bytes, sheet_name: str) -> None:
        self.archive = zipfile.ZipFile(io.BytesIO(content))
        self.workbook_part = self._find_related_parts("", "officeDocument").popitem()[1]
        sheets = ElementTree.fromstring(self.archive.read(self.workbook_part)).iterfind(".//{*}sheet")
        attributes = next(sheet.attrib for sheet in sheets if sheet.get("name") == sheet_name)
        relationship_id = next(value for key, value in attributes.items() if key.endswith("}id"))
        self.sheet_part = self._find_related_parts(self.workbook_part, "worksheet")[relationship_id]
        self.table_parts = list(self._find_related_parts(self.sheet_part, "table").values())

    def _find_related_parts(self, part: str, relationship_type: str) -> dict[str, str]:
        """Return the names of the parts of one type that `part` refers to, by relationship id."""
        directory, name = posixpath.split(part)
        relationships_part = posixpath.join(directory, "_rels", f"{name}.rels")
        if relationships_part not in self.archive.namelist():
            return {}
        return {
            element.attrib["Id"]: posixpath.normpath(
                posixpath.join("/", directory, element.attrib["Target"])
            )[1:]
            for element in ElementTree.fromstring(self.archive.read(relationships_part))
            if element.attrib["Type"].endswith(f"/{relationship_type}")
        }

    def read_part(self, part: str) -> str:
        """Return the XML of `part`."""
        return self.archive.read(part).decode()

    @cached_property
    def sheet_data(self) -> re.Match[str]:
        """The `SHEET_DATA` match in the sheet's XML."""
        match = SHEET_DATA.search(self.read_part(self.sheet_part))
        assert match is not None, "a sheet with values has a sheetData element"
        return match

    def iter_row_matches(self) -> Iterator[tuple[int, re.Match[str]]]:
        """Yield the number and the `ROW` match of each row that the sheet stores."""
        row_number = 0
        for match in ROW.finditer(self.sheet_data["rows"]):
            number_attribute = re.search(r"""\sr=["'](\d+)""", match["attributes"])
            row_number = int(number_attribute[1]) if number_attribute else row_number + 1
            yield row_number, match

    @cached_property
    def code_formats(self) -> dict[str, str]:
        """The number formats that match `CODE_FORMAT`, by style index."""
        formats = {}
        for part in self._find_related_parts(self.workbook_part, "styles").values():
            styles = ElementTree.fromstring(self.archive.read(part))
            format_by_id = BUILT_IN_FORMATS | {
                element.attrib["numFmtId"]: element.attrib["formatCode"].partition(";")[0]
                for element in styles.iterfind("{*}numFmts/{*}numFmt")
            }
            for style_index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
                if CODE_FORMAT.fullmatch(number_format := format_by_id.get(style.get("numFmtId", ""), "")):
                    formats[str(style_index)] = number_format
        return formats

    def list_formulas(self) -> dict[str, str]:
        """Return the XML of each formula in the sheet, by cell reference."""
        return {
            format_cell_reference(row_number, column): cell.formula
            for row_number, match in self.iter_row_matches()
            if FORMULA.search(match[0])
            for column, cell in XmlElement.from_match(match).parse_cells().items()
            if cell.formula
        }

    def count_uncalculated_formulas(self) -> int:
        """Return the number of formulas without a stored result. Libraries write those; spreadsheets do not."""
        xml = self.read_part(self.sheet_part)
        if not re.search(r"f>(?:<[\w:]*v\s*/>)?</[\w:]*c>", xml):
            return 0
        cells = (XmlElement.from_match(match) for match in CELL.finditer(xml) if match["content"])
        return sum(
            bool(cell.formula)
            and cell.attributes.get("t") != "str"
            and not re.search(r"v>[^<]", cell.content)
            for cell in cells
        )

    def compute_part_checksums(self) -> dict[str, str]:
        """Return a checksum of each part, without the cells and the ranges that follow from editing cells."""
        checksums = {member.filename: str(member.CRC) for member in self.archive.infolist()}
        for part in (self.workbook_part, self.sheet_part, *self.table_parts):
            xml = RANGE_END.sub(r"\g<start>", self.read_part(part))
            for pattern in (SHEET_DATA, DIMENSION, MERGED_RANGES, RECALCULATION_FLAG):
                xml = pattern.sub("", xml)
            checksums[part] = hashlib.sha256(xml.encode()).hexdigest()
        return checksums
