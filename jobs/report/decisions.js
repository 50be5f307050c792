// The reviewer's decisions: persistence, undo and validation.
// A stored entry is [queryId, kind, targetId, childIds], followed by `true` if it was auto-accepted.

const MAX_UNDO_STEPS = 1000;

/** @type {Map<object, Decision>} In the order of each query's first decision. */
const decisionByQuery = new Map();
/** Each step lists the entries that restore the previous state. The entry [queryId] means undecided. */
const undoStack = readStoredValue(UNDO_SLOT) ?? [];
/** Entries for concepts that this page omits, as after a rerun with other options. They are saved unchanged. */
let unmatchedEntries = [];

/** Return the kind of a query's decision, or undefined if it is undecided. */
function getDecisionKind(query) {
  return decisionByQuery.get(query)?.kind;
}

/** Return whether a query has an accepted position or match. */
function isAccepted(query) {
  return ["accept", "family"].includes(getDecisionKind(query));
}

/** Return the stored entry for a query's current decision. */
function serializeDecision(query) {
  if (!decisionByQuery.has(query)) return [query.id];
  const { kind, targetId, childIds, isAutoAccepted } = decisionByQuery.get(query);
  return [query.id, kind, targetId, childIds, ...(isAutoAccepted ? [true] : [])];
}

/** Set a query's decision from a stored entry. Return false if the entry names a concept that is not on this page. */
function restoreDecision([queryId, kind, storedTargetId, childIds, isAutoAccepted]) {
  const query = queryById.get(queryId);
  if (!query) return false;
  // A "family" entry without a target means the suggested parent query.
  const targetId = kind === "family" ? storedTargetId || query.newParentId : storedTargetId;
  const decision = kind && { kind, targetId, childIds, isAutoAccepted };
  if (decision && findUnknownId(decision) !== undefined) return false;
  setDecision(query, decision);
  return true;
}

/** Set a query's decision in memory, or clear it if `decision` is undefined. */
function setDecision(query, decision) {
  if (decision) decisionByQuery.set(query, decision);
  else decisionByQuery.delete(query);
}

/** Replace the decisions in memory with the stored ones. */
function loadDecisions() {
  decisionByQuery.clear();
  unmatchedEntries = [];
  for (const entry of readStoredValue(DECISIONS_SLOT) ?? []) {
    if (!restoreDecision(entry)) unmatchedEntries.push(entry);
  }
}

/** Store the decisions and the undo stack, and show a warning if the decisions cannot be stored. */
function saveDecisions() {
  const entries = [...unmatchedEntries, ...[...decisionByQuery.keys()].map(serializeDecision)];
  getElement("storage-warning").hidden = writeStoredValue(DECISIONS_SLOT, entries);
  saveUndoStack();
}

/** Store the undo stack. If it does not fit, store none, because an outdated one would undo the wrong step. */
function saveUndoStack() {
  if (!writeStoredValue(UNDO_SLOT, undoStack)) writeStoredValue(UNDO_SLOT, []);
}

/** Apply [query, decision] pairs as one undo step. An undefined decision clears the query's decision. */
function recordDecisions(changes) {
  undoStack.push(changes.map(([query]) => serializeDecision(query)));
  if (undoStack.length > MAX_UNDO_STEPS) undoStack.shift();
  for (const [query, decision] of changes) setDecision(query, decision);
  saveDecisions();
}

/** Revert the last step, and return the queries that it had changed. */
function revertLastStep() {
  const restoredEntries = undoStack.pop().filter(restoreDecision);
  saveDecisions();
  return restoredEntries.map(([queryId]) => queryById.get(queryId));
}

/** Return whether the concept `id` is in the subtree of the audited `query`, after the moves decided so far. */
function isInSubtree(id, query) {
  const ancestorIds = new Set([id]);
  for (const ancestorId of ancestorIds) {
    const member = queryById.get(ancestorId);
    const { kind, targetId } = decisionByQuery.get(member) ?? {};
    const moveParent = (parentId) =>
      kind === "accept" && parentId === getExtraCell(member, "old_parent_id") ? targetId : parentId;
    if (ancestorId !== ROOT_ID) getParentIds(ancestorId).forEach((parentId) => ancestorIds.add(moveParent(parentId)));
  }
  return ancestorIds.has(query.id);
}

/** Return a map from each query whose decision `apply` would refuse to the reason. */
function findDecisionErrors() {
  const errorByQuery = new Map();
  const newParentByChildId = new Map();
  for (const [query, { kind, targetId, childIds }] of decisionByQuery) {
    if (isAuditMode && kind === "accept" && isInSubtree(targetId, query)) {
      errorByQuery.set(query, `“${getConceptName(targetId)}” is below it after your moves.`);
    }
    for (const childId of childIds) {
      const otherQuery = newParentByChildId.get(childId);
      if (!otherQuery) newParentByChildId.set(childId, query);
      else errorByQuery.set(query, `“${getConceptName(childId)}” already moves under “${otherQuery.name}”.`);
    }
  }

  const decidedQueries = [...decisionByQuery.keys()];
  const familyQueries = decidedQueries.filter((query) => getDecisionKind(query) === "family");
  const childrenByParentId = Map.groupBy(familyQueries, (query) => decisionByQuery.get(query).targetId);
  const attachedQueries = new Set(
    decidedQueries.filter((query) => ["accept", "merge"].includes(getDecisionKind(query)) && !errorByQuery.has(query)),
  );
  // A set's iterator visits the items that are added during the loop, so this is a breadth-first search.
  for (const { id } of attachedQueries) childrenByParentId.get(id)?.forEach((child) => attachedQueries.add(child));
  for (const query of familyQueries.filter((member) => !attachedQueries.has(member))) {
    const parentName = queryById.get(decisionByQuery.get(query).targetId).name;
    errorByQuery.set(query, `Its parent “${parentName}” has no accepted position in the taxonomy yet.`);
  }
  return errorByQuery;
}
