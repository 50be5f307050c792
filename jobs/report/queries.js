// The queries, and the options that the page offers for each. Confidences are whole percents.
// A query is a new concept, an item to match, or a concept of the audited taxonomy.

/**
 * @typedef {object} Decision
 * @property {"accept" | "family" | "merge" | "reject"} kind The export's `decision`, unless the mode renames it.
 * @property {string} targetId For "accept" the parent or match, for "family" the parent query, for "merge" the duplicate.
 * @property {string[]} childIds The existing concepts that become the query's children.
 * @property {boolean} [isAutoAccepted]
 */

/** Return a decision. */
function createDecision(kind, targetId = ROOT_ID, childIds = []) {
  return { kind, targetId, childIds };
}

/** Return whether two decisions have the same effect. Either may be undefined. */
function isSameDecision(left, right) {
  const [leftKey, rightKey] = [left, right].map(
    (decision) => decision && JSON.stringify([decision.kind, decision.targetId, decision.childIds.toSorted()]),
  );
  return leftKey === rightKey;
}

/** Return one row of a ragged array. */
function getRaggedRow({ offsets, values }, rowIndex) {
  return values.slice(offsets[rowIndex], offsets[rowIndex + 1]);
}

/** Return the option for one row of the suggestions. */
function buildSuggestionOption(rowIndex, rank) {
  const { parents, children, confidences, parentConfidences, siblings, siblingNames, supportingPaths } =
    pageData.suggestions;
  // Models of formats 1 to 3 give one parent several confidences. The best-ranked row's is shown on all rows.
  const parentRowIndex = parents.indexOf(parents[rowIndex], rowIndex - rank + 1);
  const childIds = children[rowIndex] < 0 ? [] : [getConceptId(children[rowIndex])];
  const isNoMatch = isMatchMode && parents[rowIndex] < 0;
  return {
    shortcutKey: String(rank % 10),
    title: isNoMatch ? mode.rejectedLabel : `${mode.optionTitle} ${rank}`,
    decision: createDecision(isNoMatch ? "reject" : "accept", getConceptId(parents[rowIndex]), childIds),
    confidence: confidences[rowIndex],
    parentConfidence: parentConfidences[parentRowIndex],
    siblingNames: getRaggedRow(siblings, rowIndex).map((nameIndex) => siblingNames[nameIndex]),
    supportingPath: supportingPaths[rowIndex],
  };
}

/** Return the query at `index` of the embedded columns. */
function buildQuery(index) {
  const columns = pageData.queries;
  return {
    index,
    id: columns.ids[index],
    name: columns.names[index],
    description: columns.descriptions[index] ?? "",
    synonyms: columns.synonyms[index] ?? [],
    confidence: columns.confidences[index],
    extraCells: columns.extraColumns.map(([header, values]) => [header, values[index]]),
    duplicateId: getConceptId(columns.duplicates[index]),
    newParentId: columns.newParentIds[index],
    newParentName: columns.newParentNames[index],
    reparentedIds: getRaggedRow(columns.reparentedNodes, index).map(getConceptId),
    nearestIds: getRaggedRow(columns.nearestNodes, index).map(getConceptId),
    topSuggestion: buildSuggestionOption(pageData.suggestions.offsets[index], 1),
  };
}

const queries = pageData.queries.ids.map((_, index) => buildQuery(index));
const queryById = new Map(queries.map((query) => [query.id, query]));
const newChildrenByParentId = Map.groupBy(queries, ({ newParentId }) => newParentId);

/** Return the value of a query's extra column, or undefined. */
function getExtraCell({ extraCells }, header) {
  return extraCells.find(([name]) => name === header)?.[1];
}

/** Return whether the input, and not the model, puts a query under another one of this page. */
function hasSuppliedParent(query) {
  return queryById.has(query.newParentId) && Boolean(getExtraCell(query, "source_path"));
}

/** Return the decision of a query's first option: a merge, else its supplied parent, else the top suggestion. */
function getDefaultDecision(query) {
  if (query.duplicateId) return createDecision("merge", query.duplicateId);
  return hasSuppliedParent(query) ? createDecision("family", query.newParentId) : query.topSuggestion.decision;
}

/** Return a query's options in display order. The unranked ones come early, to be visible without scrolling. */
function buildOptions(query) {
  const { index, duplicateId, newParentId, reparentedIds, topSuggestion } = query;
  const isSupplied = hasSuppliedParent(query);
  const familyOption = queryById.has(newParentId) && {
    shortcutKey: "F",
    title: isSupplied ? "Under its source parent" : "Under another new concept",
    decision: createDecision("family", newParentId),
  };
  const options = [
    duplicateId && { shortcutKey: "M", title: "Possible duplicate", decision: getDefaultDecision(query) },
    ...(isSupplied ? [familyOption, topSuggestion] : [topSuggestion, familyOption]),
    reparentedIds.length && {
      shortcutKey: "T",
      title: `Above ${reparentedIds.length} concepts`,
      decision: createDecision("accept", topSuggestion.decision.targetId, reparentedIds),
      siblingNames: topSuggestion.siblingNames,
    },
  ].filter(Boolean);
  const [startRow, endRow] = pageData.suggestions.offsets.slice(index, index + 2);
  for (let rowIndex = startRow + 1; rowIndex < endRow; rowIndex++) {
    options.push(buildSuggestionOption(rowIndex, rowIndex - startRow + 1));
  }
  return options;
}

/** Return a one-line description of a decision. */
function describeDecision({ kind, targetId, childIds }) {
  if (kind === "reject") return mode.rejectedLabel;
  if (kind === "merge") return `Merge into ${getConceptName(targetId)}`;
  if (kind === "family") return `Under the new concept ${queryById.get(targetId).name}`;
  const parentText = targetId ? `${mode.targetLabel} ${getConceptName(targetId)}` : "At the top level";
  return childIds.length ? `${parentText}, above ${childIds.map(getConceptName).join(", ")}` : parentText;
}

/** Return the first id in `decision` that is not on this page, or undefined. */
function findUnknownId({ kind, targetId, childIds }) {
  const isTargetKnown = kind === "family" ? queryById.has(targetId) : isKnownId(targetId);
  return isTargetKnown ? childIds.find((id) => !nodeById.has(id)) : targetId;
}
