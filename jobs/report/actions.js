// The actions on the selected query, and undo. Each changes the state and then renders the page.

/** Record `decision` for the selected query, and select the next one. */
function decideSelectedQuery(decision) {
  const query = view.selectedQuery;
  if (!query) return;
  recordDecisions([[query, decision]]);
  view.selectedQuery = view.listedQueries[getSelectedIndex() + 1] ?? query;
  renderPage();
  scrollToDetail();
  showStatus(`${query.name}: ${describeDecision(decision)}. ${view.errorByQuery.get(query) ?? "Press U to undo."}`);
}

/** Decide on the selected query's first option. */
function acceptFirstOption() {
  if (view.selectedQuery) decideSelectedQuery(getDefaultDecision(view.selectedQuery));
}

/** Decide on the selected query's option that has `shortcutKey`, if there is one. */
function acceptOptionByKey(shortcutKey) {
  const options = view.selectedQuery ? buildOptions(view.selectedQuery) : [];
  const option = options.find((candidate) => candidate.shortcutKey === shortcutKey);
  if (option) decideSelectedQuery(option.decision);
}

/** Merge the selected query into its possible duplicate, or open the picker if it has none. */
function mergeSelectedQuery() {
  if (view.selectedQuery?.duplicateId) acceptFirstOption();
  else openPicker("merge");
}

/** Reject the selected query. */
function rejectSelectedQuery() {
  decideSelectedQuery(createDecision("reject"));
}

/** Select the next query without deciding on this one. */
function skipSelectedQuery() {
  if (view.selectedQuery === view.listedQueries.at(-1)) showStatus("This is the end of the list.");
  moveSelection(1);
}

/** Make the selected query undecided. */
function clearSelectedDecision() {
  const query = view.selectedQuery;
  if (!decisionByQuery.has(query)) return;
  recordDecisions([[query, undefined]]);
  showStatus(`${query.name}: Undecided again. Press U to undo.`);
  renderPage();
}

/** Undo the last step. If it changed one query, select that query. */
function undoLastStep() {
  if (!undoStack.length) return;
  const changedQueries = revertLastStep();
  renderPage();
  if (changedQueries.length !== 1) return showStatus(`Undid ${formatCount(changedQueries.length, "decision")}.`);
  showStatus(`Undid the decision on ${changedQueries[0].name}.`);
  selectQuery(changedQueries[0]);
}

getElement("undo").onclick = undoLastStep;
