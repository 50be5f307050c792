// Exports the decisions as the CSV file that `taxograft apply`, `match --examples` or `crosswalk` reads.

const MAX_ERRORS_SHOWN = 8;
let lastExportTime = 0;

/**
 * Return a query's rows: one for each child, or one if there is none.
 *
 * The row of a rejected query has the top suggestion, which `--feedback` then excludes. So has the row of an undecided
 * query, whose `decision` is undefined, so that "accept" can be typed there. An item without a match has no concept.
 */
function buildExportRows(query, decision) {
  const hasTopSuggestion = !decision || (decision.kind === "reject" && !isMatchMode);
  const { kind, targetId, childIds } = hasTopSuggestion ? query.topSuggestion.decision : decision;
  const parentId = kind === "accept" ? targetId : "";
  const duplicateId = kind === "merge" ? targetId : decision ? "" : query.duplicateId;
  return (childIds.length ? childIds : [""]).map((childId) => {
    const cellByField = {
      query_id: query.id,
      query_name: query.name,
      query_description: query.description,
      parent_id: parentId,
      parent_path: formatPath(parentId),
      child_id: childId,
      child_name: childId && getConceptName(childId),
      new_parent_id: kind === "family" ? targetId : decision ? "" : (query.newParentId ?? ""),
      decision: decision ? (mode.wordByKind[decision.kind] ?? decision.kind) : "",
      query_synonyms: query.synonyms.join(LIST_SEPARATOR),
      duplicate_of: duplicateId,
      duplicate_path: formatPath(duplicateId),
      rank: hasTopSuggestion ? "1" : "",
      auto_accepted: decision?.isAutoAccepted ? "true" : "",
    };
    const cells = Object.values(mode.fieldByColumn).map((field) => cellByField[field]);
    return [...cells, ...query.extraCells.map(([, value]) => value)];
  });
}

/** Return a file name that no earlier export has, such as "decisions-new-concepts-20270108-131500.csv". */
function createExportFileName() {
  lastExportTime = Math.max(Date.now(), lastExportTime + 1000);
  const localTime = new Date(lastExportTime - new Date().getTimezoneOffset() * 60_000);
  const timestamp = localTime.toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
  // The page shows the name in a shell command, so it has only letters, digits and hyphens.
  const sourceWords = pageData.queriesFileName.replace(/\.[^.]*$/, "").slice(0, 40).match(/[\p{L}\p{N}]+/gu) ?? [];
  return `${["decisions", ...(isSuggestMode ? [] : [mode.name]), ...sourceWords, timestamp].join("-")}.csv`;
}

/** Download the export. A query whose decision has an error is exported as undecided. */
function downloadDecisions() {
  const header = [...Object.keys(mode.fieldByColumn), ...pageData.queries.extraColumns.map(([name]) => name)];
  const rows = queries.flatMap((query) =>
    buildExportRows(query, view.errorByQuery.has(query) ? undefined : decisionByQuery.get(query)),
  );
  const link = getElement("download");
  URL.revokeObjectURL(link.href);
  link.href = URL.createObjectURL(new Blob([formatCsv([header, ...rows])], { type: "text/csv;charset=utf-8" }));
  link.download = createExportFileName();
  link.click();

  const exportedCount = decisionByQuery.size - view.errorByQuery.size;
  getElement("exported-title").textContent =
    `Exported ${formatCount(exportedCount, "decision")}; ${formatNumber(queries.length - exportedCount)} undecided`;
  for (const element of document.querySelectorAll(".export-file-name")) element.textContent = link.download;
  getElement("exported").showModal();
}

/** Download the export, or first list the decisions that have errors. */
function exportDecisions() {
  if (!decisionByQuery.size) return showStatus("There is nothing to export yet. Make a decision first.");
  if (!view.errorByQuery.size) return downloadDecisions();
  const errors = [...view.errorByQuery].map(([{ name }, message]) => [name, message]);
  getElement("export-warning-title").textContent = `${formatCount(errors.length, "decision")} cannot be applied yet`;
  setChildren(getElement("export-errors"), createListItems(errors, MAX_ERRORS_SHOWN));
  getElement("export-warning").showModal();
}

getElement("export").onclick = exportDecisions;
getElement("export-valid").onclick = downloadDecisions;
getElement("show-errors").onclick = () => {
  resetFilters(ERROR_FILTER);
  applyFilters();
};
