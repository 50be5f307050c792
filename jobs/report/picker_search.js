// The picker's search, over the names, synonyms, paths and ids of existing and new concepts.

/** Built on the first search, because it is slow for a large taxonomy. */
let searchEntries;

/** Return the entry of an existing concept, or with `isQuery` of a new one. */
function buildSearchEntry(id, name, synonyms, isQuery) {
  return { id, name, synonyms, isQuery, labels: [name, ...synonyms].map(normalizeText), parentEntry: undefined };
}

/** Return an entry for each existing concept, the root and each query. Equal matches are listed in this order. */
function buildSearchEntries() {
  const { ids, names, parents } = taxonomy;
  const conceptEntries = ids.map((id, node) => buildSearchEntry(id, names[node], getConceptSynonyms(id), false));
  for (const [node, entry] of conceptEntries.entries()) entry.parentEntry = conceptEntries[parents[node]];
  const newConcepts = isSuggestMode ? queries : [];
  const queryEntries = newConcepts.map(({ id, name, synonyms }) => buildSearchEntry(id, name, synonyms, true));
  return [...conceptEntries, buildSearchEntry(ROOT_ID, ROOT_NAME, [], false), ...queryEntries];
}

/** Return whether `term` occurs in the entry's name or synonyms. */
function hasTermInLabels(entry, term) {
  return entry.labels.some((label) => label.includes(term));
}

/** Return whether `term` occurs in the labels of the entry or of one of its ancestors. */
function hasTermInPath(entry, term) {
  return entry !== undefined && (hasTermInLabels(entry, term) || hasTermInPath(entry.parentEntry, term));
}

/** Return the entries that match `text`, best first. An empty `text` matches the root and the top-level concepts. */
function searchConcepts(text) {
  searchEntries ??= buildSearchEntries();
  const terms = splitSearchTerms(text);
  const rootEntry = searchEntries[taxonomy.ids.length];
  if (!terms.length) {
    return [rootEntry, ...searchEntries.filter(({ id, isQuery, parentEntry }) => id && !isQuery && !parentEntry)];
  }
  const trimmedText = text.trim();
  const phrase = normalizeText(trimmedText);
  const [exactMatches, prefixMatches, labelMatches, pathMatches] = [[], [], [], []];
  for (const entry of searchEntries) {
    if (entry.id === trimmedText || entry.labels.includes(phrase)) exactMatches.push(entry);
    else if (entry.labels.some((label) => label.startsWith(phrase))) prefixMatches.push(entry);
    else if (entry !== rootEntry && terms.every((term) => hasTermInPath(entry, term))) {
      (hasTermInLabels(entry, terms.at(-1)) ? labelMatches : pathMatches).push(entry);
    }
  }
  return [...exactMatches, ...prefixMatches, ...labelMatches, ...pathMatches];
}
