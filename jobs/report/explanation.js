// Why an option is plausible: which of the query's nearest concepts are there, and which words they share with it.

const MAX_NEAREST_PER_OPTION = 3;
const STOP_WORDS = new Set(
  "a an and are as at be by for from in into is it its not of on or other that the to with".split(" "),
);
const MIN_STEM_LENGTH = 3;
const wordSegmenter = new Intl.Segmenter(undefined, { granularity: "word" });

/** Return the distinct words of `texts` in lower case, without stop words. */
function extractWords(texts) {
  const segments = [...wordSegmenter.segment(texts.join("\n").toLowerCase())];
  const words = segments.filter(({ isWordLike }) => isWordLike).map(({ segment }) => segment);
  return [...new Set(words)].filter((word) => !STOP_WORDS.has(word));
}

/** Return a key that the singular and the regular plural of a word have in common: "berr" for berry and berries. */
function getWordStem(word) {
  return normalizeText(word).replace(new RegExp(`(?<=.{${MIN_STEM_LENGTH}})(ies|es|(?<!s)s|e|y)$`), "");
}

/** Return the words of a query's name, synonyms and description that also occur in `labels`. */
function findSharedWords({ name, synonyms, description }, labels) {
  const labelStems = new Set(extractWords(labels).map(getWordStem));
  // `delete` returns true once for each stem, so only its first spelling is listed.
  return extractWords([name, ...synonyms, description]).filter((word) => labelStems.delete(getWordStem(word)));
}

/** Return the query's nearest concepts that are a position's parent, its siblings, or in its anchor's subtree. */
function findNearestAtPosition({ nearestIds }, { targetId: parentId, childIds }) {
  const anchorIds = childIds.length ? childIds : [parentId];
  const isAtPosition = (id) =>
    id === parentId ||
    getParentIds(id).includes(parentId) ||
    getPathIds(id).some((pathId) => anchorIds.includes(pathId));
  return nearestIds.filter(isAtPosition).slice(0, MAX_NEAREST_PER_OPTION);
}

/** Return the lines that explain `decision` for `query`, as [label, text] pairs. */
function explainDecision(query, decision) {
  const { kind, targetId, childIds } = decision;
  const nearestIds = kind === "accept" ? findNearestAtPosition(query, decision) : [];
  const { name, synonyms } = queryById.get(targetId) ?? {};
  const labels =
    kind === "family"
      ? [name, ...synonyms]
      : [targetId, ...childIds, ...nearestIds]
          .filter((id) => id !== ROOT_ID)
          .flatMap((id) => [getConceptName(id), ...getConceptSynonyms(id)]);
  const sharedWordsLine = ["Shared words", findSharedWords(query, labels).join(", ") || "none"];
  if (kind !== "accept" || isMatchMode) return [sharedWordsLine];
  const rankedNames = nearestIds.map((id) => `${getConceptName(id)} (#${query.nearestIds.indexOf(id) + 1})`);
  return [["Nearest concepts here", rankedNames.join(", ") || "none"], sharedWordsLine];
}
