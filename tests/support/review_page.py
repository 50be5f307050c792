"""Example data for the review page, and a driver that operates the page in a browser."""

import csv
import io
import time
from dataclasses import replace

import numpy as np
import pyarrow as pa

from taxograft.core.storage_path import StoragePath
from taxograft.jobs.report.modes import AUDIT_MODE, MATCH_MODE, SUGGEST_MODE
from taxograft.jobs.report.page import ReportSummary, write_report
from taxograft.jobs.report.result_rows import convert_audit_table, convert_match_table
from taxograft.model.postprocessing.precision_estimate import PrecisionEstimate
from taxograft.taxonomy.audit_schema import AUDIT_SCHEMA
from taxograft.taxonomy.concepts import Concepts
from taxograft.taxonomy.graph import Graph
from taxograft.taxonomy.mapping.match_schema import MATCH_SCHEMA
from taxograft.taxonomy.suggestion_schema import SUGGESTION_SCHEMA
from taxograft.taxonomy.taxonomy import Taxonomy

DOWNLOAD_TIMEOUT_SECONDS = 20
CATALOG_ROWS = [
    ("food", "Food", []),
    ("007", "Fruit", ["food"]),
    ("apple", "Apples", ["007"]),
    ("lemon", "Lemons", ["007"]),
    ("lime", "Limes", ["007"]),
    ("dairy", "Dairy", ["food"]),
    ("cream", "Crème fraîche", ["dairy"]),
    ("tools", "Tools", []),
]
DESCRIPTION_BY_ID = {"apple": "The fruit of the apple tree, " + "red or green, " * 12 + "eaten raw"}
SYNONYMS_BY_ID = {"cream": ["Schmand"]}
SUMMARY = ReportSummary(
    taxonomy_file_name="catalog.csv",
    queries_file_name="new.csv",
    preset="fast",
    query_count=6,
    rejected_row_count=2,
    run_id="run",
    expected_metrics={"hit@1": 0.6, "cosine_hit@1": 0.25},
    precision_estimates=[
        PrecisionEstimate(percent / 100, 110 - percent, *bounds)
        for percent in range(95, -1, -1)
        for bounds in [(0.92, 0.75, 0.98) if percent >= 88 else (0.6, 0.5, 0.7)]
    ],
)


def build_taxonomy(rows):
    """Return the taxonomy of (id, name, parent ids) rows."""
    ids, names, parent_lists = map(list, zip(*rows))
    edges = [(ids.index(parent), node) for node, parents in enumerate(parent_lists) for parent in parents]
    descriptions = [DESCRIPTION_BY_ID.get(concept_id, "") for concept_id in ids]
    synonyms = [SYNONYMS_BY_ID.get(concept_id, []) for concept_id in ids]
    return Taxonomy(Concepts(ids, names, descriptions, synonyms), Graph(len(ids), *np.array(edges).T))


def build_suggestions(query_id, name, *positions, **columns):
    """Return one query's table. A position is (parent id, child id, confidence), and optionally a parent confidence."""
    columns = {"query_id": query_id, "query_name": name, "query_description": "", "siblings": []} | columns
    position_columns = ("parent_id", "child_id", "confidence", "parent_confidence")
    rows = [
        columns | {"rank": rank} | dict(zip(position_columns, position))
        for rank, position in enumerate(positions, 1)
    ]
    return pa.Table.from_pylist(rows, SUGGESTION_SCHEMA.append(pa.field("owner", pa.string())))


SUGGESTIONS = [
    build_suggestions(
        "pear",
        "Pears",
        ("007", None, 0.96),
        ("food", "007", 0.03),
        (None, None, 0.01),
        siblings=["Apples"],
        query_description="Sweet, and soft",
        query_synonyms=["Nashi", "Pyrus"],
        owner="Dana",
    ),
    build_suggestions("citrus", "Citrus", ("007", "lemon", 0.9), takes_over=["lemon", "lime"]),
    build_suggestions("yuzu", "Yuzu", ("007", None, 0.7), new_parent_id="citrus", new_parent_name="Citrus"),
    build_suggestions(
        "pomme", "Apple", ("007", None, 0.99), duplicate_of="apple", query_description="A pome"
    ),
    build_suggestions("sour", "Sour fruit", ("007", "lemon", 0.6)),
    build_suggestions("saw", "Saws", ("dairy", None, 0.2)),
]
MATCHES = pa.Table.from_pylist(
    [
        dict(zip(["query_id", "query_name", "rank", "concept_id", "confidence", "source_path"], row))
        for row in [
            ("sku1", "Gala apples, 1 kg", 1, "apple", 0.95, "Produce"),
            ("sku1", "Gala apples, 1 kg", 2, "007", 0.03, "Produce"),
            ("sku2", "Gift card", 1, None, 0.8, ""),
            ("sku2", "Gift card", 2, "tools", 0.1, ""),
            ("sku3", "Key limes", 1, "lemon", 0.5, "Produce > Citrus"),
        ]
    ],
    MATCH_SCHEMA.append(pa.field("source_path", pa.string())),
)


def build_audit_row(concept_id, confidence, old_parent_id, parent_ids, **columns):
    names = {row[0]: row[1] for row in CATALOG_ROWS}
    return {
        "concept_id": concept_id,
        "concept_name": names[concept_id],
        "confidence": confidence,
        "old_parent_id": old_parent_id,
        "suggested_parent_id": parent_ids[0],
        "parent_confidence": confidence - 0.05,
        "other_parent_ids": parent_ids[1:],
        "other_parent_confidences": [0.01] * len(parent_ids[1:]),
        "nearest_ids": ["apple"],
    } | columns


AUDIT = pa.Table.from_pylist(
    [
        build_audit_row("cream", 0.97, "dairy", ["007", "food"]),
        build_audit_row("dairy", 0.6, "food", ["007"]),
        build_audit_row("007", 0.3, "food", ["dairy"]),
        build_audit_row("lime", 0.1, "007", ["food"], duplicate_of="lemon"),
    ],
    AUDIT_SCHEMA,
)


class ReviewPage:
    """Writes a report into `directory`, and operates it in the Playwright page `page`."""

    def __init__(self, page, directory, download_directory):
        self.page, self.directory, self.download_directory = page, directory, download_directory
        self.is_firefox = page.context.browser.browser_type.name == "firefox"
        self.export_file = None

    def open_report(self, suggestions=SUGGESTIONS, taxonomy=None, mode=SUGGEST_MODE, **summary_fields):
        report_file = self.directory / "report.html"
        taxonomy = taxonomy or build_taxonomy(CATALOG_ROWS)
        write_report(
            StoragePath.from_uri(report_file), taxonomy, suggestions, replace(SUMMARY, **summary_fields), mode
        )
        self.page.goto(report_file.as_uri())

    def open_matches(self, tables=(MATCHES,), **summary_fields):
        summary_fields = {
            "query_count": 3,
            "expected_metrics": {},
            "precision_estimates": (),
        } | summary_fields
        self.open_report(map(convert_match_table, tables), mode=MATCH_MODE, **summary_fields)

    def open_audit(self):
        rows = convert_audit_table(AUDIT, build_taxonomy(CATALOG_ROWS))
        self.open_report(
            [rows], mode=AUDIT_MODE, query_count=len(AUDIT), expected_metrics={}, precision_estimates=()
        )

    def press_keys(self, keys):
        for key in keys.split():
            self.page.keyboard.press(key)

    def pick_concept(self, search_text, keys="Enter", opening_key="p"):
        self.press_keys(opening_key)
        self.page.keyboard.insert_text(search_text)
        self.press_keys(keys)

    def get_text(self, selector):
        return " ".join(self.page.inner_text(selector).split())

    def get_all_texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def get_listed_names(self):
        return self.get_all_texts(".row b")

    def get_selected_name(self):
        return self.get_text("#detail h2")

    def export_rows(self, button="#export"):
        """Save the download as `export_file`, and return its rows."""
        if self.is_firefox:
            self.page.dispatch_event(button, "click")
            self.export_file = self._wait_for_downloaded_file()
        else:
            with self.page.expect_download() as download:
                self.page.dispatch_event(button, "click")
            self.export_file = self.directory / download.value.suggested_filename
            download.value.save_as(self.export_file)
        self.press_keys("Escape")
        return list(
            csv.DictReader(io.StringIO(self.export_file.read_bytes().decode("utf-8-sig"), newline=""))
        )

    def _wait_for_downloaded_file(self):
        """Playwright gets no event for the download of a blob in Firefox, which saves it under its own name."""
        file = self.download_directory / self.page.get_attribute("#download", "download")
        deadline = time.monotonic() + DOWNLOAD_TIMEOUT_SECONDS
        while not (file.exists() and file.stat().st_size):
            assert time.monotonic() < deadline, f"Firefox did not save {file}"
            time.sleep(0.05)
        return file.move_into(self.directory)

    def export_decisions(self, button="#export"):
        """Return each decided row of the export as "query_id decision target_id child_id", without empty cells."""
        target_columns = ("parent_id", "new_parent_id", "duplicate_of", "child_id")
        return [
            " ".join(
                row[column]
                for column in (
                    "query_id",
                    "decision",
                    *(() if row["decision"] == "reject" else target_columns),
                )
                if row[column]
            )
            for row in self.export_rows(button)
            if row["decision"]
        ]

    def import_file(self, content):
        """Choose a file with `content`, which is text or bytes, and wait for the dialog that follows."""
        buffer = content.encode() if isinstance(content, str) else content
        file = {"name": "team.csv", "mimeType": "text/csv", "buffer": buffer}
        if self.is_firefox:  # Playwright does not reliably get its file chooser's event.
            self.page.set_input_files("input[type=file]", file)
        else:
            with self.page.expect_file_chooser() as chooser:
                self.page.dispatch_event("#import", "click")
            chooser.value.set_files(file)
        self.page.wait_for_selector("dialog[open]")
