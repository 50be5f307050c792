// Formatting of numbers, and normalization of text for search.

const formatNumber = new Intl.NumberFormat("en").format;

/** Return `count` followed by `noun` in the singular or plural. */
function formatCount(count, noun) {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Return a fraction as a whole percentage. */
function formatPercent(fraction) {
  return `${Math.round(fraction * 100)}%`;
}

/** Return `text` in lower case and without accents. */
function normalizeText(text) {
  return text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
}

/** Return the normalized terms of a search string. Path separators count as spaces. */
function splitSearchTerms(text) {
  return normalizeText(text).split(/[\s>›]+/).filter(Boolean);
}
