// The dialog in which the reviewer picks any concept as a parent, a child or a merge target.

const MAX_PICKER_RESULTS = 50;
const picker = { entries: [], activeIndex: 0 };

/** Open the picker for the selected query. `relation` is "under", "above" or "merge". */
function openPicker(relation = "under") {
  if (!view.selectedQuery) return;
  getElement("picker-title").textContent = `Choose a ${mode.pickNoun} for “${view.selectedQuery.name}”`;
  getElement("picker-search").value = "";
  getElement("picker-relation").value = relation;
  getElement("picker").showModal();
  updatePickerResults();
}

/** Return whether the selected query can have `relation` to the concept of `entry`. */
function isValidTarget({ id, isQuery }, relation) {
  const query = view.selectedQuery;
  if (isMatchMode) return relation === "under" && id !== ROOT_ID;
  if (isAuditMode && (relation === "above" || id === query.id)) return false;
  return relation === "under" ? !isQuery || id !== query.id : !isQuery && id !== ROOT_ID;
}

/** Search for the text in the picker, and render the results. */
function updatePickerResults() {
  const relation = getElement("picker-relation").value;
  const matches = searchConcepts(getElement("picker-search").value).filter((entry) => isValidTarget(entry, relation));
  picker.entries = matches.slice(0, MAX_PICKER_RESULTS);
  const limitNote = matches.length > MAX_PICKER_RESULTS ? `; the first ${MAX_PICKER_RESULTS} are shown` : "";
  getElement("picker-count").textContent = `${formatCount(matches.length, "result")}${limitNote}.`;
  renderPickerResults(0);
}

/** Return the second line of a result: where the concept is, and its synonyms. */
function describePickerEntry({ id, isQuery, synonyms }) {
  if (id === ROOT_ID) return "With no parent";
  const location = isQuery ? "New concept" : getPathNames(id).slice(0, -1).join(" › ") || ROOT_NAME;
  return synonyms.length ? `${location} · Synonyms: ${synonyms.join(", ")}` : location;
}

/** Render the results, with the one at `activeIndex`, or the nearest to it, highlighted. */
function renderPickerResults(activeIndex) {
  picker.activeIndex = Math.min(Math.max(activeIndex, 0), picker.entries.length - 1);
  const results = picker.entries.map((entry, index) =>
    createElement(
      "div.picker-result",
      { role: "option", ariaSelected: index === picker.activeIndex, onclick: (event) => pickEntry(entry, event) },
      createElement("b", {}, entry.name),
      createElement("span.numeric.muted", {}, entry.id),
      createElement("span.muted", {}, describePickerEntry(entry)),
    ),
  );
  setChildren(getElement("picker-results"), results);
  const activeResult = results[picker.activeIndex];
  activeResult?.scrollIntoView({ block: "nearest" });
  getElement("picker-search").ariaActiveDescendantElement = activeResult ?? null;
}

/** Decide on the selected query with `entry` as the target. Shift selects the relation "above" where it is valid. */
function pickEntry(entry, { shiftKey }) {
  const { id, isQuery } = entry;
  const relation = shiftKey && isValidTarget(entry, "above") ? "above" : getElement("picker-relation").value;
  getElement("picker").close();
  if (relation === "merge") decideSelectedQuery(createDecision("merge", id));
  else if (relation === "above") decideSelectedQuery(createDecision("accept", getParentIds(id)[0], [id]));
  else decideSelectedQuery(createDecision(isQuery ? "family" : "accept", id));
}

/** Handle the keys that navigate the results while the search box has the focus. */
function handlePickerKey(event) {
  if (event.isComposing) return;
  if (event.key === "ArrowDown") renderPickerResults(picker.activeIndex + 1);
  else if (event.key === "ArrowUp") renderPickerResults(picker.activeIndex - 1);
  else if (event.key === "Escape") getElement("picker").close();
  else if (event.key === "Enter" && picker.entries.length) pickEntry(picker.entries[picker.activeIndex], event);
  else return;
  event.preventDefault();
}

getElement("picker-search").oninput = updatePickerResults;
getElement("picker-relation").oninput = updatePickerResults;
getElement("picker-search").onkeydown = handlePickerKey;
