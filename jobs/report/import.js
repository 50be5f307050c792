// The import dialog. It previews a file's decisions, and lets the reviewer resolve each conflict.

const MAX_SKIPPED_SHOWN = 20;

/** Return the radio buttons for one conflict. The reviewer's own decision is preselected. */
function createConflictChoice([query, importedDecision]) {
  const createRadio = (value, label, decision) =>
    createElement(
      "label",
      {},
      createElement("input", { type: "radio", name: `conflict-${query.index}`, value, checked: value === "local" }),
      ` ${label}: ${describeDecisionWithPath(decision)}`,
    );
  return createElement(
    "fieldset",
    {},
    createElement("legend", {}, query.name),
    createRadio("local", "Yours", decisionByQuery.get(query)),
    createRadio("imported", "The file’s", importedDecision),
  );
}

/** Return a decision's description with the target's path, because two targets can have the same name. */
function describeDecisionWithPath(decision) {
  const hasAncestors = decision.kind !== "family" && getPathIds(decision.targetId).length > 1;
  return hasAncestors ? `${describeDecision(decision)} (${formatPath(decision.targetId)})` : describeDecision(decision);
}

/** Select the same side, "local" or "imported", in every conflict. */
function selectConflictSide(side) {
  for (const radio of getElement("conflicts").querySelectorAll(`[value=${side}]`)) radio.checked = true;
}

/** Record the new decisions, and the conflicting ones that the reviewer selected, as one undo step. */
function confirmImport(additions, conflicts) {
  const importedRadios = getElement("conflicts").querySelectorAll("[value=imported]");
  const changes = [...additions, ...conflicts.filter((_, index) => importedRadios[index].checked)];
  if (!changes.length) return showStatus("The import changed nothing.");
  recordDecisions(changes);
  showStatus(`Imported ${formatCount(changes.length, "decision")}. Press U to undo.`);
  renderPage();
}

/** Open the import dialog for the result of `parseDecisionsFile`. */
function showImportPreview(fileName, { decisions, skipped }) {
  const changes = decisions.filter(([query, decision]) => !isSameDecision(decisionByQuery.get(query), decision));
  const additions = changes.filter(([query]) => !decisionByQuery.has(query));
  const conflicts = changes.filter(([query]) => decisionByQuery.has(query));
  getElement("import-title").textContent = `Import ${fileName}`;
  getElement("import-summary").textContent = [
    formatCount(additions.length, "new decision"),
    `${formatNumber(decisions.length - changes.length)} equal to yours`,
    formatCount(conflicts.length, "conflict"),
    `${formatNumber(skipped.length)} skipped.`,
  ].join(", ");
  setChildren(getElement("conflicts"), conflicts.map(createConflictChoice));
  setChildren(getElement("import-skipped"), createListItems(skipped, MAX_SKIPPED_SHOWN));
  getElement("conflicts-section").hidden = !conflicts.length;
  getElement("skipped-section").hidden = !skipped.length;
  getElement("confirm-import").onclick = () => confirmImport(additions, conflicts);
  getElement("import-preview").showModal();
}

/** Read the file that the reviewer chose, and show its preview or its error. */
async function importChosenFile({ target: input }) {
  const [file] = input.files;
  const bytes = await file.arrayBuffer();
  input.value = ""; // Otherwise choosing the same file again fires no event.
  try {
    showImportPreview(file.name, parseDecisionsFile(bytes));
  } catch (error) {
    if (!(error instanceof ImportError)) throw error;
    getElement("import-error-message").textContent = `${file.name}: ${error.message}`;
    getElement("import-error").showModal();
  }
}

/** Open the browser's file chooser. */
function chooseImportFile() {
  getElement("import-file").click();
}

getElement("import").onclick = chooseImportFile;
getElement("import-file").onchange = importChosenFile;
getElement("keep-local").onclick = () => selectConflictSide("local");
getElement("use-imported").onclick = () => selectConflictSide("imported");
