// The filter buttons and the list of queries. The list is virtualized: only the rows near the viewport exist.

const ROW_HEIGHT = 52;
const OVERSCAN_ROW_COUNT = 5;
const FILTERS_HIDDEN_WHEN_EMPTY = ["Auto-accepted", "Merged", ERROR_FILTER];
if (!isSuggestMode) FILTERS_HIDDEN_WHEN_EMPTY.push("Possible duplicates", "Families");

/** Return the button that activates the filter `filterName`. */
function createFilterButton(filterName) {
  const onclick = () => {
    view.filterName = filterName;
    applyFilters();
  };
  return createElement("button.chip", { name: filterName, onclick });
}

/** Update the filter buttons. They are not recreated, so that they keep the keyboard focus. */
function renderFilterButtons() {
  for (const button of getElement("filters").children) {
    const matchCount = queries.filter(FILTERS[button.name]).length;
    const isActive = button.name === view.filterName;
    button.ariaPressed = isActive;
    button.hidden = !matchCount && !isActive && FILTERS_HIDDEN_WHEN_EMPTY.includes(button.name);
    setChildren(button, `${button.name} `, createElement("span", {}, formatNumber(matchCount)));
  }
}

/** Render the list, scrolled so that the selected row is visible. */
function renderList() {
  getElement("match-count").textContent = formatCount(view.listedQueries.length, mode.queryNoun);
  getElement("rows").style.height = `${view.listedQueries.length * ROW_HEIGHT}px`;
  const list = getElement("list");
  const selectedTop = getSelectedIndex() * ROW_HEIGHT;
  list.scrollTop = Math.min(selectedTop, Math.max(list.scrollTop, selectedTop + ROW_HEIGHT - list.clientHeight));
  renderVisibleRows();
}

/** Render the rows at the list's scroll offset. */
function renderVisibleRows() {
  const list = getElement("list");
  const startIndex = Math.max(Math.floor(list.scrollTop / ROW_HEIGHT) - OVERSCAN_ROW_COUNT, 0);
  const endIndex = startIndex + Math.ceil(list.clientHeight / ROW_HEIGHT) + 2 * OVERSCAN_ROW_COUNT;
  const rows = view.listedQueries
    .slice(startIndex, endIndex)
    .map((query, offset) => createListRow(query, startIndex + offset));
  setChildren(getElement("rows"), rows).style.paddingTop = `${startIndex * ROW_HEIGHT}px`;
  list.ariaActiveDescendantElement = list.querySelector("[aria-selected=true]");
}

/** Return the CSS class, icon and label of a query's review status. */
function getReviewStatus(query) {
  if (view.errorByQuery.has(query)) return { className: "warning", icon: "!", label: "Needs attention" };
  if (isAccepted(query)) return { className: "accepted", icon: "✓", label: mode.acceptedLabel };
  if (getDecisionKind(query) === "merge") return { className: "accepted", icon: "=", label: "Merged" };
  if (getDecisionKind(query) === "reject") return { className: "rejected", icon: "✕", label: mode.rejectedLabel };
  return { className: "undecided", icon: "", label: "Undecided" };
}

/** Return a query's confidence, or a badge if its first option is not the suggestion that the confidence is about. */
function createConfidenceLabel(query) {
  if (query.duplicateId) return createElement("span.badge.warning", {}, "Duplicate?");
  if (hasSuppliedParent(query)) return createElement("span.badge", {}, "Source parent");
  return createElement("span.numeric", {}, `${query.confidence}%`);
}

/** Return the row of `query`, which is at `listIndex` among the listed queries. */
function createListRow(query, listIndex) {
  const { className, icon, label } = getReviewStatus(query);
  const row = createElement(
    "div.row",
    {
      id: `query-${query.index}`,
      role: "option",
      ariaSelected: query === view.selectedQuery,
      ariaPosInSet: listIndex + 1,
      ariaSetSize: view.listedQueries.length,
      onclick: () => selectQuery(query),
    },
    createElement(`span.status-icon.${className}`, { role: "img", ariaLabel: label }, icon),
    createElement("b.clipped", {}, query.name),
    createConfidenceLabel(query),
    createElement("span.clipped.muted", {}, describeDecision(decisionByQuery.get(query) ?? getDefaultDecision(query))),
  );
  row.style.height = `${ROW_HEIGHT}px`;
  return row;
}

/** Focus the list after an order is chosen with a pointer, so that the arrow keys then move the selection. */
function focusListAfterPointerChange() {
  const orderMenu = getElement("order");
  orderMenu.onpointerdown = () => (orderMenu.onchange = () => getElement("list").focus());
  orderMenu.onblur = () => (orderMenu.onchange = null);
}

focusListAfterPointerChange();
setChildren(getElement("filters"), Object.keys(FILTERS).map(createFilterButton));
getElement("list").onscroll = renderVisibleRows;
new ResizeObserver(renderVisibleRows).observe(getElement("list"));
for (const id of SAVED_INPUT_IDS) getElement(id).oninput = applyFilters;
