// Auto-accept: accepts the top suggestion of each listed query that reaches a confidence threshold.

const TARGET_PRECISION = 0.9;
const FALLBACK_THRESHOLD = 90;

/** Return the listed queries that the slider's threshold accepts, and the counts of those that are excluded. */
function planAutoAccept() {
  const threshold = getElement("threshold").valueAsNumber;
  const movedChildIds = new Set([...decisionByQuery.values()].flatMap(({ childIds }) => childIds));
  const plan = { acceptedQueries: [], duplicateCount: 0, suppliedCount: 0, conflictCount: 0 };
  // A child can move under only one query, so the most confident query gets it.
  const candidates = view.listedQueries
    .filter((query) => !decisionByQuery.has(query) && query.topSuggestion.confidence >= threshold)
    .sort((left, right) => right.topSuggestion.confidence - left.topSuggestion.confidence);
  for (const query of candidates) {
    const { childIds } = query.topSuggestion.decision;
    if (query.duplicateId) plan.duplicateCount++;
    else if (hasSuppliedParent(query)) plan.suppliedCount++;
    else if (childIds.some((id) => movedChildIds.has(id))) plan.conflictCount++;
    else {
      plan.acceptedQueries.push(query);
      for (const id of childIds) movedChildIds.add(id);
    }
  }
  return plan;
}

/** Return the sentence that lists what a plan excludes. */
function describeExclusions({ duplicateCount, suppliedCount, conflictCount }) {
  const unlistedCount = queries.length - view.listedQueries.length;
  const exclusions = [
    `decided ${mode.queryNoun}s`,
    unlistedCount && `${formatNumber(unlistedCount)} outside the search and filters`,
    duplicateCount && formatCount(duplicateCount, "possible duplicate"),
    suppliedCount && `${formatNumber(suppliedCount)} whose source parent is new too`,
    conflictCount && `${formatNumber(conflictCount)} whose child moves under another concept`,
  ];
  return `Excludes ${new Intl.ListFormat("en").format(exclusions.filter(Boolean))}.`;
}

/** Return the sentence that states an estimate's precision and its interval. */
function describePrecision({ decisionCount, precision, lowerBound, upperBound }) {
  return (
    `In your ${formatCount(decisionCount, "earlier decision")} at this confidence or higher, ` +
    `${formatPercent(precision)} of the top suggestions were correct ` +
    `(95% interval: ${formatPercent(lowerBound)} to ${formatPercent(upperBound)}).`
  );
}

/** Render the plot and the precision at `threshold`. */
function renderPrecision(threshold) {
  const estimate = precisionEstimates.find((candidate) => candidate.threshold === threshold);
  renderPlot(estimate);
  getElement("precision").textContent = estimate
    ? describePrecision(estimate)
    : "Too few of your earlier decisions reached this confidence, so the precision is unknown.";
}

/** Render the auto-accept section. */
function renderAutoAccept() {
  const threshold = getElement("threshold").valueAsNumber;
  const plan = planAutoAccept();
  const autoAcceptedCount = queries.filter(FILTERS["Auto-accepted"]).length;
  getElement("threshold-value").textContent = `${threshold}%`;
  getElement("auto-accept").textContent =
    `${mode.acceptLabel} ${formatCount(plan.acceptedQueries.length, mode.queryNoun)}`;
  getElement("auto-accept").disabled = !plan.acceptedQueries.length;
  getElement("auto-accept-exclusions").textContent = describeExclusions(plan);
  getElement("undo-auto-accept").textContent = `Undo ${formatNumber(autoAcceptedCount)} auto-accepted`;
  getElement("undo-auto-accept").hidden = !autoAcceptedCount;
  if (precisionEstimates.length) renderPrecision(threshold);
}

/** Accept the planned queries as one undo step. */
function runAutoAccept() {
  const { acceptedQueries } = planAutoAccept();
  recordDecisions(acceptedQueries.map((query) => [query, { ...query.topSuggestion.decision, isAutoAccepted: true }]));
  showStatus(`${mode.acceptedLabel} ${formatCount(acceptedQueries.length, mode.queryNoun)}. Press U to undo.`);
  renderPage();
  getElement("list").focus(); // The button is now disabled.
}

/** Clear every auto-accepted decision that the reviewer has not replaced since. */
function undoAutoAccept() {
  const autoAcceptedQueries = queries.filter(FILTERS["Auto-accepted"]);
  recordDecisions(autoAcceptedQueries.map((query) => [query, undefined]));
  showStatus(`Cleared ${formatCount(autoAcceptedQueries.length, "auto-accepted decision")}.`);
  renderPage();
  getElement("list").focus(); // The button is now hidden.
}

/** Return the lowest threshold that reaches `TARGET_PRECISION`, or `FALLBACK_THRESHOLD`. */
function getInitialThreshold() {
  return precisionEstimates.findLast(({ precision }) => precision >= TARGET_PRECISION)?.threshold ?? FALLBACK_THRESHOLD;
}

/** Move the slider to the pointer while the primary button is down. */
function handlePlotPointer(event) {
  if (event.buttons !== 1) return;
  getElement("threshold").value = getThresholdAtPointer(event);
  renderAutoAccept();
}

getElement("threshold").value = getInitialThreshold();
getElement("threshold").oninput = renderAutoAccept;
getElement("auto-accept").onclick = runAutoAccept;
getElement("undo-auto-accept").onclick = undoAutoAccept;
if (precisionEstimates.length) getElement("plot").onpointerdown = getElement("plot").onpointermove = handlePlotPointer;
