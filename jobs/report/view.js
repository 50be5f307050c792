// The view state: which queries are listed, in which order, and which is selected.

const ERROR_FILTER = "Need attention";
const FILTERS = {
  All: () => true,
  Undecided: (query) => !decisionByQuery.has(query),
  [mode.acceptedLabel]: isAccepted,
  "Auto-accepted": (query) => decisionByQuery.get(query)?.isAutoAccepted,
  Merged: (query) => getDecisionKind(query) === "merge",
  [mode.rejectedLabel]: (query) => getDecisionKind(query) === "reject",
  "Possible duplicates": (query) => query.duplicateId,
  Families: (query) => query.newParentId || newChildrenByParentId.has(query.id) || query.reparentedIds.length,
  [ERROR_FILTER]: (query) => view.errorByQuery.has(query),
};
const FILTER_INPUT_IDS = ["search", "min-confidence", "max-confidence"];
const SAVED_INPUT_IDS = [...FILTER_INPUT_IDS, "order"];

const view = { filterName: "All", listedQueries: [], selectedQuery: undefined, errorByQuery: new Map() };

/** Return the normalized text that the search matches. It is cached on the query. */
function getSearchText(query) {
  if (query.searchText === undefined) {
    const { id, name, description, synonyms, extraCells, topSuggestion } = query;
    const extraValues = extraCells.map(([, value]) => value);
    const parentPath = formatPath(topSuggestion.decision.targetId);
    query.searchText = normalizeText([id, name, description, ...synonyms, ...extraValues, parentPath].join("\n"));
  }
  return query.searchText;
}

/** Recompute the listed queries. If the selected one is no longer listed, select the one now at its index. */
function updateListedQueries() {
  const searchTerms = splitSearchTerms(getElement("search").value);
  const minConfidence = Number(getElement("min-confidence").value);
  const maxConfidence = Number(getElement("max-confidence").value || 100);
  const sortDirection = Number(getElement("order").value);
  const selectedIndex = Math.max(getSelectedIndex(), 0);
  view.listedQueries = queries
    .filter(FILTERS[view.filterName])
    .filter(({ confidence }) => minConfidence <= confidence && confidence <= maxConfidence)
    .filter((query) => searchTerms.every((term) => getSearchText(query).includes(term)))
    .sort((left, right) => sortDirection * (left.confidence - right.confidence));
  if (getSelectedIndex() < 0) view.selectedQuery = view.listedQueries[selectedIndex] ?? view.listedQueries.at(-1);
}

/** Return the index of the selected query among the listed ones, or -1. */
function getSelectedIndex() {
  return view.listedQueries.indexOf(view.selectedQuery);
}

/** Clear the search and the confidence range, and activate the filter `filterName`. */
function resetFilters(filterName = "All") {
  for (const id of FILTER_INPUT_IDS) getElement(id).value = "";
  view.filterName = filterName;
}

/** Render the page after a change of the filters, with the first listed query selected. */
function applyFilters() {
  view.selectedQuery = undefined;
  renderPage();
}

/** Select `query`, and reset the filters if they exclude it. */
function selectQuery(query) {
  view.selectedQuery = query;
  if (getSelectedIndex() < 0) resetFilters();
  renderPage();
  scrollToDetail();
}

/** Move the selection by `offset` rows, and stop at either end of the list. */
function moveSelection(offset) {
  const index = Math.min(Math.max(getSelectedIndex() + offset, 0), view.listedQueries.length - 1);
  if (view.selectedQuery) selectQuery(view.listedQueries[index]);
}

/** Store the filters, the order and the selection. */
function saveView() {
  const inputValues = Object.fromEntries(SAVED_INPUT_IDS.map((id) => [id, getElement(id).value]));
  writeStoredValue(VIEW_SLOT, { filterName: view.filterName, selectedId: view.selectedQuery?.id, inputValues });
}

/** Restore what `saveView` stored, if anything. */
function loadView() {
  const savedView = readStoredValue(VIEW_SLOT);
  if (!savedView) return;
  for (const id of SAVED_INPUT_IDS) getElement(id).value = savedView.inputValues[id];
  view.filterName = savedView.filterName;
  view.selectedQuery = queryById.get(savedView.selectedId);
}
