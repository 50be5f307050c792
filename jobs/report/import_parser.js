// Parses the decisions in an export, or in the run's own CSV file with a filled `decision` column.

const REQUIRED_FIELDS = ["query_id", "query_name", "parent_id", "decision"];
const OPTIONAL_FIELDS = [
  "parent_path", "child_id", "new_parent_id", "takes_over", "duplicate_of", "duplicate_path", "auto_accepted",
];

/** Return the rows of a CSV file as objects with a property for each field. A missing cell is "". */
function parseRecords(bytes) {
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new ImportError("It is not UTF-8 text. In a spreadsheet, save it as “CSV UTF-8”.");
  }
  const [header, ...rows] = parseCsv(text);
  const columns = header.map((name) => name.trim().toLowerCase());
  const getColumn = (field) => Object.keys(mode.fieldByColumn).find((key) => mode.fieldByColumn[key] === field);
  const missingColumn = REQUIRED_FIELDS.map(getColumn).find((column) => !columns.includes(column));
  if (missingColumn) throw new ImportError(`It has no column “${missingColumn}”. Choose an export of this page.`);
  const indexByField = [...REQUIRED_FIELDS, ...OPTIONAL_FIELDS].map((field) => [
    field,
    columns.indexOf(isSuggestMode ? field : getColumn(field)),
  ]);
  return rows.map((row) => Object.fromEntries(indexByField.map(([field, index]) => [field, row[index] ?? ""])));
}

/** Return the word in a record's `decision`, in lower case. */
function getDecisionWord(record) {
  return record.decision.trim().toLowerCase();
}

/** Return whether a record decides on its query. In a file of matches, "reject" rules out only that row's concept. */
function isDecided(record) {
  const word = getDecisionWord(record);
  return Boolean(word) && !(isMatchMode && pageData.rejectWords.includes(word));
}

/** Return the decision on one row, or throw `ImportError`. */
function parseRowDecision(record) {
  const word = getDecisionWord(record);
  const { acceptWords, rejectWords } = pageData;
  const requireCell = (column) => {
    if (!record[column]) throw new ImportError(`The decision “${word}” needs a value in ${column}.`);
    return record[column];
  };
  const isAccept = acceptWords.includes(word) || word === mode.wordByKind.accept;
  const isNoMatch = isMatchMode && isAccept && !record.parent_id;
  if (rejectWords.includes(word) || word === mode.wordByKind.reject || isNoMatch) return createDecision("reject");
  if (word === "branch" && isSuggestMode) {
    return parseRowDecision({ ...record, decision: record.duplicate_of ? "merge" : "accept" });
  }
  if (word === "family") return createDecision("family", requireCell("new_parent_id"));
  if (word === "merge") return createDecision("merge", requireCell("duplicate_of"));
  if (word === "all") return createDecision("accept", record.parent_id, requireCell("takes_over").split(LIST_SEPARATOR));
  // As in `apply`, the row of a possible duplicate moves nothing.
  const childIds = record.child_id && !record.duplicate_of ? [record.child_id] : [];
  if (isAccept) return createDecision("accept", record.parent_id, childIds);
  throw new ImportError(`“${record.decision}” is not a decision that this page supports.`);
}

/** Return the decision on one row of `query`. Throw `ImportError` if the row is for other concepts than this page's. */
function parseValidatedDecision(query, record) {
  // Ids can be row numbers, which every file has, so the names are compared too.
  if (record.query_name !== query.name) throw new ImportError(`Its id belongs to “${query.name}” on this page.`);
  const decision = parseRowDecision(record);
  const unknownId = findUnknownId(decision);
  if (unknownId !== undefined) throw new ImportError(`The concept with the id “${unknownId}” is not on this page.`);
  const recordedPath = { accept: record.parent_path, merge: record.duplicate_path }[decision.kind];
  if (recordedPath && recordedPath !== formatPath(decision.targetId)) {
    throw new ImportError(`The id “${decision.targetId}” does not have the path “${recordedPath}” on this page.`);
  }
  return decision;
}

/** Return the one decision that the rows of `query` amount to, or throw `ImportError`. Accepted rows beat rejected ones. */
function combineRowDecisions(query, records) {
  if (!query) throw new ImportError("It is not on this page.");
  const decisions = records.map((record) => parseValidatedDecision(query, record));
  const positiveDecisions = decisions.filter(({ kind }) => kind !== "reject");
  const { kind, targetId } = positiveDecisions[0] ?? decisions[0];
  if (positiveDecisions.some((decision) => decision.kind !== kind || decision.targetId !== targetId)) {
    throw new ImportError("It has several parents or decisions, and this page holds one for each concept.");
  }
  const childIds = [...new Set(positiveDecisions.flatMap((decision) => decision.childIds))];
  const isAutoAccepted = pageData.acceptWords.includes(records[0].auto_accepted.toLowerCase());
  return { ...createDecision(kind, targetId, childIds), isAutoAccepted };
}

/**
 * Return a file's `decisions` as [query, decision] pairs, and its `skipped` concepts as [name, reason] pairs.
 *
 * @throws {ImportError} If the file as a whole cannot be read.
 */
function parseDecisionsFile(bytes) {
  const decidedRecords = parseRecords(bytes).filter(isDecided);
  const fileDecisions = new Map();
  const branchRoots = [];
  const skipped = [];
  for (const [queryId, records] of Map.groupBy(decidedRecords, (record) => record.query_id)) {
    const query = queryById.get(queryId);
    try {
      fileDecisions.set(query, combineRowDecisions(query, records));
      if (records.map(getDecisionWord).includes("branch")) branchRoots.push(query);
    } catch (error) {
      if (!(error instanceof ImportError)) throw error;
      skipped.push([records[0].query_name || queryId, error.message]);
    }
  }
  for (const root of branchRoots) {
    for (const change of planBranch(root, (query) => fileDecisions.get(query))) fileDecisions.set(...change);
  }
  return { decisions: [...fileDecisions], skipped };
}
