// Branches: a query with the queries below it, which are decided in one step.

/**
 * Return [query, decision] pairs for the undecided queries below `root`: a merge for a possible duplicate, and else a
 * position under its new parent. `getDecision` returns a query's decision so far. A rejected query ends the branch.
 */
function planBranch(root, getDecision) {
  const changes = [];
  const members = new Set([root]);
  // A set's iterator visits the items that are added during the loop, so this is a breadth-first search.
  for (const { id } of members) {
    for (const child of newChildrenByParentId.get(id) ?? []) {
      if (members.has(child) || getDecision(child)?.kind === "reject") continue;
      members.add(child);
      const decision = child.duplicateId ? createDecision("merge", child.duplicateId) : createDecision("family", id);
      if (!getDecision(child)) changes.push([child, decision]);
    }
  }
  return changes;
}

/** Return the changes that accept the branch of `root`. It keeps its own position, if it has one. */
function planBranchOnPage(root) {
  const changes = planBranch(root, (query) => decisionByQuery.get(query));
  const hasPosition = ![undefined, "reject"].includes(getDecisionKind(root));
  return changes.length && !hasPosition ? [[root, getDefaultDecision(root)], ...changes] : changes;
}

/** Accept the selected query's branch as one undo step, and select the next undecided query. */
function acceptSelectedBranch() {
  const root = view.selectedQuery;
  const changes = root ? planBranchOnPage(root) : [];
  if (!changes.length) return showStatus("No undecided concept is below this one.");
  recordDecisions(changes);
  const laterQueries = view.listedQueries.slice(getSelectedIndex() + 1);
  view.selectedQuery = laterQueries.find(FILTERS.Undecided) ?? root;
  renderPage();
  scrollToDetail();
  const mergeCount = changes.filter(([, { kind }]) => kind === "merge").length;
  showStatus(`${root.name}: accepted ${changes.length - mergeCount} and merged ${mergeCount}. Press U to undo.`);
}
