// Lookups in the embedded taxonomy, by concept id. page_data.py builds the data.

const pageData = JSON.parse(getElement("data").textContent);
const { taxonomy, mode } = pageData; // modes.py defines the fields of `mode`.
const isSuggestMode = mode.name === "suggest";
const isMatchMode = mode.name === "match";
const isAuditMode = mode.name === "audit";
const ROOT_ID = "";
const ROOT_NAME = "Top level";
const nodeById = new Map(taxonomy.ids.map((id, node) => [id, node]));

/** Return whether `id` is the root or a concept that the page embeds. */
function isKnownId(id) {
  return id === ROOT_ID || nodeById.has(id);
}

/** Return the id of the concept at index `node`, or `ROOT_ID` for -1. */
function getConceptId(node) {
  return taxonomy.ids[node] ?? ROOT_ID;
}

/** Return a concept's name. */
function getConceptName(id) {
  return taxonomy.names[nodeById.get(id)] ?? ROOT_NAME;
}

/** Return a concept's synonyms. */
function getConceptSynonyms(id) {
  return taxonomy.synonyms[nodeById.get(id)] ?? [];
}

/** Return a concept's description. Only those of suggested parents and of duplicates are embedded. */
function getConceptDescription(id) {
  return taxonomy.descriptions[nodeById.get(id)] ?? "";
}

/** Return the ids of a concept's parents. The first is the one on its path. */
function getParentIds(id) {
  const node = nodeById.get(id);
  return [taxonomy.parents[node], ...(taxonomy.otherParents[node] ?? [])].map(getConceptId);
}

/** Return the ids from the top level down to the concept `id`, along first parents. */
function getPathIds(id) {
  const ids = [];
  for (let node = nodeById.get(id) ?? -1; node >= 0; node = taxonomy.parents[node]) ids.push(taxonomy.ids[node]);
  return ids.reverse();
}

/** Return the names from the top level down to the concept `id`. */
function getPathNames(id) {
  return getPathIds(id).map(getConceptName);
}

/** Return a concept's path as the output files spell it. */
function formatPath(id) {
  return getPathNames(id).join(" > ");
}
