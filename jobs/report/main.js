// Renders the page from the state, installs the page-wide handlers, and loads the stored state.

/** Render every part of the page, and store the view. */
function renderPage() {
  view.errorByQuery = findDecisionErrors();
  updateListedQueries();
  renderFilterButtons();
  renderList();
  renderDetail();
  renderAutoAccept();
  getElement("progress").value = decisionByQuery.size;
  getElement("decided").textContent = `${formatNumber(decisionByQuery.size)} of ${formatNumber(queries.length)} decided`;
  getElement("undo").disabled = !undoStack.length;
  saveView();
}

/** Drop the second click of a double click, which would hit a control for the next query or behind a dialog. */
function suppressRepeatedClick(event) {
  if (event.detail > 1 && !event.target.closest("#undo")) event.stopPropagation();
}

/** Load the decisions that another tab stored, which this tab's next decision would otherwise overwrite. */
function handleStorageChange({ key }) {
  if (key !== DECISIONS_SLOT.key) return;
  loadDecisions();
  undoStack.length = 0;
  saveUndoStack();
  // Both dialogs were opened for the previous state.
  for (const id of ["picker", "import-preview"]) getElement(id).close();
  renderPage();
}

document.addEventListener("click", suppressRepeatedClick, { capture: true });
for (const button of document.querySelectorAll("[data-closes-dialog]")) {
  button.addEventListener("click", () => button.closest("dialog").close(), { capture: true });
}
window.onstorage = handleStorageChange;

loadDecisions();
saveDecisions(); // Shows the storage warning before the first decision.
loadView();
renderPage();
