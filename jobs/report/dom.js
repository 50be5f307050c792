// DOM helpers. Strings always become text nodes, so a user's text is never parsed as markup.

/** Return the element with this id. */
function getElement(id) {
  return document.getElementById(id);
}

/** Replace the children of `parent` and return it. Falsy children are dropped, to allow `condition && child`. */
function setChildren(parent, ...children) {
  parent.replaceChildren(...children.flat().filter(Boolean));
  return parent;
}

/** Return a new element. `selector` is a tag name and its classes, such as "span.badge.warning". */
function createElement(selector, properties, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const element = Object.assign(document.createElement(tagName), { className: classNames.join(" ") }, properties);
  return setChildren(element, ...children);
}

/** Return list items for the first `maxCount` [name, text] pairs, and one that counts the rest. */
function createListItems(pairs, maxCount) {
  const items = pairs
    .slice(0, maxCount)
    .map(([name, text]) => createElement("li", {}, createElement("b", {}, name), `: ${text}`));
  const omittedCount = pairs.length - items.length;
  return omittedCount ? [...items, createElement("li.muted", {}, `and ${formatNumber(omittedCount)} more`)] : items;
}

/** Show `text` in the status bar, which screen readers announce. */
function showStatus(text) {
  getElement("message").textContent = text;
}
