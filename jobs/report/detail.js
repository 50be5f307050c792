// The detail pane: the selected query, its actions and its options.

const MAX_NEW_CHILDREN_SHOWN = 12;
const MAX_NEAREST_SHOWN = 5;

/** Return the heading, with the query's name, status and actions. */
function createDetailHeading(query) {
  const { className, label } = getReviewStatus(query);
  const branchSize = planBranchOnPage(query).length;
  return createElement(
    "div.line.heading",
    {},
    createElement("h2", {}, query.name),
    createElement(`span.badge.${className}`, { id: "status" }, label),
    createElement(
      "div.line.actions",
      {},
      decisionByQuery.has(query) && createShortcutButton("Clear", "C", clearSelectedDecision),
      branchSize && createShortcutButton(`Accept branch of ${formatNumber(branchSize)}`, "B", acceptSelectedBranch),
      createShortcutButton(`Other ${mode.pickNoun}`, "P", () => openPicker()),
      createShortcutButton(mode.rejectLabel, "R", rejectSelectedQuery),
      createShortcutButton("Skip", "S", skipSelectedQuery),
    ),
  );
}

/** Return the line with a query's id, synonyms, extra columns and nearest concepts. */
function createMetadataLine({ id, synonyms, extraCells, nearestIds }) {
  const nearestNames = nearestIds.slice(0, MAX_NEAREST_SHOWN).map(getConceptName);
  const shownCells = isAuditMode ? [] : extraCells; // An audit's are its old parent, which has a line of its own.
  const fields = [["id", id], ["synonyms", synonyms.join(", ")], ...shownCells, ["nearest", nearestNames.join(", ")]];
  return createElement(
    "p.metadata",
    {},
    fields
      .filter(([, value]) => value)
      .map(([label, value]) => createElement("span", {}, createElement("span.muted", {}, label), ` ${value}`)),
  );
}

/** Return the line with an audited concept's current parent, and the confidence that it is wrong. */
function createCurrentParentLine(query) {
  const path = getPathNames(getExtraCell(query, "old_parent_id")).join(" › ") || ROOT_NAME;
  const parts = ["Current parent: ", createElement("b", {}, path), `. Confidence that it is wrong: ${query.confidence}%`];
  return createElement("p", { id: "current-parent" }, parts);
}

/** Return the notices about a query's error and its family. */
function createNotices(query) {
  const { id, newParentId, newParentName } = query;
  const newChildren = newChildrenByParentId.get(id) ?? [];
  const childLinks = newChildren.slice(0, MAX_NEW_CHILDREN_SHOWN).flatMap((child) => [", ", createQueryLink(child)]);
  const omittedCount = newChildren.length - MAX_NEW_CHILDREN_SHOWN;
  return [
    view.errorByQuery.has(query) && createElement("p.notice", {}, view.errorByQuery.get(query)),
    newParentId &&
      !queryById.has(newParentId) &&
      createElement("p.notice", {}, `It may belong under the new concept “${newParentName}”, which is not on this page.`),
    childLinks.length &&
      createElement(
        "p.muted",
        {},
        "New concepts that may go under it: ",
        childLinks.slice(1),
        omittedCount > 0 && ` and ${omittedCount} more`,
      ),
  ];
}

/** Return the content of the detail pane for `query`. */
function createDetailContent(query) {
  const options = buildOptions(query);
  const decision = decisionByQuery.get(query);
  const isOffered = options.some((option) => isSameDecision(option.decision, decision));
  if (decision && decision.kind !== "reject" && !isOffered) options.unshift({ title: "Your decision", decision });
  return [
    createDetailHeading(query),
    query.description && createElement("p.description", {}, query.description),
    createMetadataLine(query),
    isAuditMode && createCurrentParentLine(query),
    ...createNotices(query),
    createElement("div.options", {}, options.map((option) => createOptionCard(query, option))),
  ];
}

/** Render the detail pane. If it contained the focused element, which is replaced, the pane takes the focus. */
function renderDetail() {
  const detail = getElement("detail");
  const hadFocus = detail.contains(document.activeElement);
  const emptyText = queries.length ? `No ${mode.queryNoun} matches the search and filters.` : "This run has no suggestions.";
  const query = view.selectedQuery;
  setChildren(detail, query ? createDetailContent(query) : createElement("p.empty.muted", {}, emptyText));
  detail.scrollTop = 0;
  if (hadFocus) detail.focus({ preventScroll: true });
}

/** Scroll the detail pane to the top of a small window. In a large window the page does not scroll. */
function scrollToDetail() {
  getElement("detail").scrollIntoView({ block: "start" });
}

/** Scroll through the options by most of a screen. `direction` is 1 or -1. */
function scrollOptions(direction) {
  const detail = getElement("detail");
  const scroller = detail.scrollHeight > detail.clientHeight ? detail : document.scrollingElement;
  scroller.scrollBy(0, direction * 0.6 * scroller.clientHeight);
}
