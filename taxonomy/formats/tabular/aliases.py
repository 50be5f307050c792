"""The known column headers, and the role of each. Patterns match headers as `normalize_header` returns them."""

import re
from functools import lru_cache
from typing import NamedTuple

_NOUN = "category|cat|concept|term|node|topic|class|subject|taxonomy|entity|query|child"
_CONCEPT = f"(?:(?:new)?(?:product)?(?:{_NOUN}))"
_PARENT = f"{_CONCEPT}?(?:parent|broader|hypernym){_CONCEPT}?"
_LOCALIZED_PARENT = (
    "(?:eltern|ober)(?:kategorie|begriff)|übergeordnete?r?(?:kategorie|begriff)?|cat[ée]gorieparente?|"
    "(?:categor[ií]a)?(?:padre|genitore|pai)|bovenliggende?(?:categorie)?"
)

# For each role, the patterns of its headers, in order of priority.
ROLE_PATTERNS = {
    "id": [
        "id",
        f"(?:unique|{_CONCEPT})id|id{_CONCEPT}",
        f"{_CONCEPT}?(?:code|uri|iri|key|identifier|[gu]?uid|gid)",
        "externalid",
    ],
    "name": [
        "name",
        f"(?:{_CONCEPT}|new|display)name|names|pref(?:erred)?(?:label|term|name)",
        f"{_CONCEPT}?label",
        f"{_CONCEPT}?title",
        "(?:new)?(?:concepts?|term|category|categories|topic|child|hyponym|narrower|query)",
        "text|nom|nombre|nome|naam|bezeichnung|kategorie",
        "libell[ée]|intitul[ée]|titel|titre|t[ií]tulo|titolo|benennung|kategoriename|nazwa|navn|namn|название",
    ],
    "parent_id": [
        f"{_PARENT}(?:ids?|code|uri|key)|idparent|pid",
        f"{_PARENT}(?:idid|externalid|slug)|codeparent|(?:id|c[oó]digo)padre|(?:eltern|oberkategorie|übergeordnete?r?)(?:id|code|nummer)",
    ],
    "parent": [f"{_PARENT}s?|isa|subclassof", f"subtypeof|super(?:class|type|category)|{_LOCALIZED_PARENT}"],
    "parent_name": [f"{_PARENT}(?:name|label|title)"],
    "parent_path": [f"{_PARENT}path"],
    "path": [
        f"(?:full)?{_CONCEPT}?path|breadcrumbs?|hierarchy",
        "fullname",
        f"{_CONCEPT}?namepath|(?:kategorie)?pfad|chemin|ruta|percorso",
    ],
    "description": [
        f"{_CONCEPT}?description",
        "definition",
        "desc|def|gloss|scopenote|(?:short|long)description",
        "beschreibung|définition|descripci[oó]n|descrizione|descrição|omschrijving|beschrijving",
    ],
    "synonyms": [
        "synonyms?|alias(?:es)?|alt(?:ernative|ernate)?(?:label|name)s?",
        "synonymes?|sin[oó]nimos|sinonimi|synoniemen",
    ],
}
PARENT_ROLES = ["parent_id", "parent", "parent_name", "parent_path"]
LOCALIZED_ROLES = ["name", "description", "synonyms", "path", "parent_name", "parent_path"]
"""The roles whose headers may have a language, as in "name_de" and "Definition (en-GB)"."""
DEPENDENT_ALIASES = {"subtypeof": {"comment": "description"}}
"""Headers that have a role only beside another header: the first key."""

# These match too many headers to be trusted alone. The column's content must confirm them.
ID_LIKE = re.compile(
    ".*(?:code|id|uri|iri|key|slug|handle|notation|c[oó]digo|codice|schlüssel|nummer|number)|nr|no|ref"
)
CODE_LIKE = re.compile(".*(?:code|notation|c[oó]digo|codice|schlüssel)")
NAME_LIKE = re.compile(".*(?:name|title|label|term|heading|caption)")
DESCRIPTION_LIKE = re.compile(".*desc(?:ription)?")

ITEM_NAME = re.compile("(?:new)?(?:products?|items?|produkt|produit|producto|artikel)(?:name|title|label)?")
"""The name column in a file of new concepts, and in an export of products."""
CATEGORY = re.compile(
    "(?:product)?(?:categor(?:y|ies)|cat|kategorie|topic|class|taxonomy|type)(?:name|path|id|code)?"
)
"""Beside a name column, this is the category that each row is in."""
PRODUCT_ID = re.compile("(?:variant)?sku|gtin|ean")
PRODUCT_FIELD = re.compile("(?:regular|sale|variant)?price|brand|link")
"""These suggest products, but a taxonomy may have them too."""

NUMBERED_LEVEL = re.compile(
    f"{_CONCEPT}?(?:level|tier|lvl|l|depth|(?:sub)?category|cat|ebene|niveau|nivel|livello)(\\d+)(?:name|{_CONCEPT})?"
)
NAMED_LEVEL = re.compile(
    "(?:main|top|(?:sub)*)(?:category|department|division|segment|family|class|group|commodity|brick)(?:name)?"
    "|(?:haupt|(?:unter)*)kategorie|(?:sous|sub)*cat[ée]gorie|(?:sub|sotto)*categor[ií]a"
)
SUBLEVEL_PREFIXES = ("sub", "unter", "sous", "sotto")
CODED_LEVEL = re.compile("(?:sub)*(?:section|sector|chapter|heading|(?:major|minor|unit)(?:group)?)")
"""A level only if it has both an id and a name column."""
LEVEL_FIELDS = {
    "id": r"id|code|uri|iri|key|(?<=\d)[a-z]+code",
    "name": "name|title|label|pref(?:erred)?(?:label|term)",
    "text": "description",
}
"""What follows a level in a header, as in "Class Title"."""

LANGUAGE_NAMES = {
    "english": "en",
    "eng": "en",
    "german": "de",
    "deutsch": "de",
    "french": "fr",
    "français": "fr",
    "spanish": "es",
    "español": "es",
    "italian": "it",
    "dutch": "nl",
}
_LANGUAGE = f"(?P<language>{'|'.join(LANGUAGE_NAMES)}|(?!id\\b)[a-z]{{2}}(?:[-_][a-z]{{2,4}})?)"
LOCALIZED_HEADERS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<base>.+?)[\s_\-:@./(\[]+{_LANGUAGE}[)\]]?",
        rf"(?P<base>name|label|title){_LANGUAGE}",
        rf"{_LANGUAGE}[\s_\-:.]+(?P<base>name|label|title|description)",
    )
]


class RoleMatch(NamedTuple):
    """The role of a header. Among headers with the same role, the lowest `priority` wins."""

    role: str
    priority: int
    language: str = ""


def normalize_header(header: str) -> str:
    """Return `header` in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]+", "", header.casefold()) or header


def split_language(header: str) -> tuple[str, str]:
    """Return the normalized header without its language tag, and the tag, which is "" if there is none."""
    for pattern in LOCALIZED_HEADERS:
        if match := pattern.fullmatch(header.strip()):
            return normalize_header(match["base"]), LANGUAGE_NAMES.get(
                match["language"].lower(), match["language"]
            )
    return normalize_header(header), ""


@lru_cache(4096)
def match_role(header: str) -> RoleMatch | None:
    """Return the role of `header`, or None if it is unknown."""
    for name, language in dict.fromkeys([(normalize_header(header), ""), split_language(header)]):
        for role in LOCALIZED_ROLES if language else ROLE_PATTERNS:
            for priority, pattern in enumerate(ROLE_PATTERNS[role]):
                if re.fullmatch(pattern, name):
                    return RoleMatch(role, priority, language)
    return None


def is_level_header(normalized_header: str) -> bool:
    """Return whether the header names a level, as "tier2" and "subcategory" do."""
    return bool(NUMBERED_LEVEL.fullmatch(normalized_header) or NAMED_LEVEL.fullmatch(normalized_header))


@lru_cache(4096)
def match_level_field(normalized_header: str) -> tuple[str, str] | None:
    """Return the level and the key in `LEVEL_FIELDS` of a header, or "bare" for the level alone, or None."""
    for field, pattern in (*LEVEL_FIELDS.items(), ("bare", "")):
        match = re.fullmatch(f"(.+?)(?:{pattern})", normalized_header)
        if match and (is_level_header(match[1]) or CODED_LEVEL.fullmatch(match[1])):
            return match[1], field
    return None


def get_next_level_header(header: str) -> str:
    """Return the header of a level column that `apply` adds after `header`."""
    incremented = re.sub(r"\d+", lambda number: str(int(number[0]) + 1), header)
    return incremented if incremented != header else f"Sub-{header}"
