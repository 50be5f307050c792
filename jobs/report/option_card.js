// The card of one option: a position drawn in its part of the taxonomy, or a comparison with a duplicate.

const MERGE_NOTE = isAuditMode
  ? "A merge records this name as a synonym of the other. It deletes and moves nothing."
  : "A merge records the new name as a synonym, and moves nothing.";

/** Return a button that shows its keyboard shortcut. */
function createShortcutButton(label, shortcutKey, onclick) {
  return createElement("button", { onclick }, `${label} `, createElement("kbd", {}, shortcutKey));
}

/** Return a link that selects `query`. */
function createQueryLink(query) {
  return createElement("button.link", { onclick: () => selectQuery(query) }, query.name);
}

/** Return a tree item with `label` and nested `children`. */
function createTreeItem(label, ...children) {
  return createElement("li", {}, label, children.flat().length && createElement("ul", {}, ...children));
}

/** Return the names of a position's ancestors. A parent query is where it is accepted, or else where it is suggested. */
function getAncestorNames(decision) {
  const parentQueries = new Set();
  while (decision.kind === "family" && !parentQueries.has(queryById.get(decision.targetId))) {
    const parentQuery = queryById.get(decision.targetId);
    const isAttached = isAccepted(parentQuery) || getDecisionKind(parentQuery) === "merge";
    decision = isAttached ? decisionByQuery.get(parentQuery) : getDefaultDecision(parentQuery);
    if (decision.kind !== "merge") parentQueries.add(parentQuery);
  }
  const existingNames = decision.kind === "family" ? [] : getPathNames(decision.targetId);
  return [...existingNames, ...[...parentQueries].reverse().map(({ name }) => name)];
}

/** Return what `apply` does to the old parent of `childId` when a query is inserted under `parentId` and above it. */
function describeMove(parentId, childId) {
  const oldParentIds = getParentIds(childId);
  const formatParent = (id) => (id === ROOT_ID ? "the top level" : getConceptName(id));
  if (oldParentIds.includes(parentId)) return `moves from ${formatParent(parentId)}`;
  return `${taxonomy.isTree ? "moves from" : "also stays under"} ${oldParentIds.map(formatParent).join(", ")}`;
}

/** Return the tree of an option's ancestors, parent, query, children and siblings. */
function createPositionTree(query, { decision, siblingNames = [] }) {
  const { kind, targetId, childIds } = decision;
  const ancestorNames = getAncestorNames(decision);
  const parentName = ancestorNames.pop() ?? ROOT_NAME;
  const parentDescription = kind === "accept" && getConceptDescription(targetId);
  const childNames = childIds.map(getConceptName);
  const childItems = childIds.map((id) =>
    createTreeItem([
      createElement("span.child", {}, getConceptName(id)),
      " ",
      createElement("span.badge.move", {}, describeMove(targetId, id)),
    ]),
  );
  const parentItem = createTreeItem(
    [createElement("b.parent", {}, parentName), parentDescription && createElement("span.hint", {}, parentDescription)],
    createTreeItem(createElement("span.query", {}, query.name), childItems),
    siblingNames
      .filter((name) => !childNames.includes(name))
      .map((name) => createTreeItem(createElement("span.sibling", {}, name))),
  );
  const ancestors = ancestorNames.length && createElement("span.ancestors", {}, ancestorNames.join(" › "));
  return createElement("ul.tree", {}, ancestors ? createTreeItem(ancestors, parentItem) : parentItem);
}

/** Return the query and the existing concept `conceptId` side by side, each with its description and synonyms. */
function createDuplicateComparison(query, conceptId) {
  const createColumn = (caption, name, description, synonyms) =>
    createElement(
      "div",
      {},
      createElement("p.ancestors", {}, caption),
      createElement("b", {}, name),
      description && createElement("p", {}, description),
      synonyms.length && createElement("p.muted", {}, `Synonyms: ${synonyms.join(", ")}`),
    );
  return createElement(
    "div.comparison",
    {},
    createColumn(isAuditMode ? `${formatPath(query.id)} (id ${query.id})` : "New", query.name, query.description, query.synonyms),
    createColumn(
      `${isAuditMode ? "" : "Existing: "}${formatPath(conceptId)} (id ${conceptId})`,
      getConceptName(conceptId),
      getConceptDescription(conceptId),
      getConceptSynonyms(conceptId),
    ),
  );
}

/** Return the notes at the bottom of an option's card. */
function createOptionNotes(query, { decision, confidence, parentConfidence, supportingPath }) {
  const parentQuery = decision.kind === "family" && queryById.get(decision.targetId);
  const needsParent = parentQuery && [undefined, "reject"].includes(getDecisionKind(parentQuery));
  return createElement(
    "div.notes.muted",
    {},
    explainDecision(query, decision).map(([label, text]) => createElement("p.explanation", {}, `${label}: ${text}`)),
    parentConfidence > confidence && createElement("p", {}, `Confidence in the parent: ${parentConfidence}%`),
    supportingPath && createElement("p.corpus", {}, "Linked in the corpus: ", createElement("q", {}, supportingPath)),
    needsParent && createElement("p", {}, createQueryLink(parentQuery), " is new too, and must also be accepted."),
    decision.kind === "merge" && createElement("p", {}, MERGE_NOTE),
  );
}

/** Return what a card shows below its heading. */
function createOptionBody(query, option) {
  const { kind, targetId } = option.decision;
  if (kind === "reject") return createElement("p", {}, "No concept of the taxonomy fits this item.");
  const drawing = kind === "merge" ? createDuplicateComparison(query, targetId) : createPositionTree(query, option);
  return [drawing, createOptionNotes(query, option)];
}

/** Return the card of one of a query's options. */
function createOptionCard(query, option) {
  const { shortcutKey, title, decision, confidence } = option;
  const isChosen = isSameDecision(decisionByQuery.get(query), decision);
  const isMerge = decision.kind === "merge";
  const [buttonLabel, chosenLabel] = isMerge ? ["Merge", "Merged"] : [mode.acceptLabel, mode.acceptedLabel];
  const card = createElement(
    "section.option",
    { ariaLabel: title },
    createElement(
      "div.line",
      {},
      createElement("h3", {}, title),
      confidence !== undefined && [
        createElement("progress", { max: 100, value: confidence, ariaLabel: "Confidence" }),
        createElement("b.numeric", { title: "Confidence that this option is correct" }, `${confidence}%`),
      ],
      isChosen
        ? createElement("span.badge.accepted", {}, `✓ ${chosenLabel}`)
        : createShortcutButton(buttonLabel, shortcutKey, () => decideSelectedQuery(decision)),
    ),
    createOptionBody(query, option),
  );
  card.classList.toggle("chosen", isChosen);
  card.classList.toggle("merge", isMerge);
  return card;
}
