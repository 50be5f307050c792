// The keyboard shortcuts, and the help dialog that lists them.

const KEY_LABELS = {
  ArrowDown: "↓", ArrowUp: "↑", ArrowRight: "→", ArrowLeft: "←", PageDown: "Page Down", PageUp: "Page Up",
};
const INSERTION_SHORTCUTS = [
  { keys: ["F"], description: "Accept it under another new concept, if offered", handler: acceptOptionByKey },
  { keys: ["T"], description: "Accept it above several concepts, if offered", handler: acceptOptionByKey },
  { keys: ["B"], description: "Accept it with the undecided concepts below it", handler: acceptSelectedBranch },
];
// Only a repeatable shortcut runs again while its key is held, so that no unseen query is decided.
const SHORTCUTS = [
  { keys: ["ArrowDown", "J"], description: "Next in the list", handler: () => moveSelection(1), isRepeatable: true },
  { keys: ["ArrowUp", "K"], description: "Previous in the list", handler: () => moveSelection(-1), isRepeatable: true },
  { keys: ["PageDown"], description: "Ten forward", handler: () => moveSelection(10), isRepeatable: true },
  { keys: ["PageUp"], description: "Ten back", handler: () => moveSelection(-10), isRepeatable: true },
  { keys: ["Home"], description: "First in the list", handler: () => moveSelection(-Infinity) },
  { keys: ["End"], description: "Last in the list", handler: () => moveSelection(Infinity) },
  {
    keys: ["ArrowRight", "ArrowLeft"],
    description: "Scroll through the options",
    handler: (key) => scrollOptions(key === "ArrowRight" ? 1 : -1),
    isRepeatable: true,
  },
  { keys: ["A"], description: "Choose the first option", handler: acceptFirstOption },
  {
    keys: [..."1234567890"],
    labels: ["1–9", "0"],
    description: "Choose the option with that number; 0 is the tenth",
    handler: acceptOptionByKey,
  },
  ...(isSuggestMode ? INSERTION_SHORTCUTS : []),
  ...(isMatchMode ? [] : [{ keys: ["M"], description: "Merge it into another concept", handler: mergeSelectedQuery }]),
  { keys: ["P"], description: `Pick any other ${mode.pickNoun}`, handler: () => openPicker() },
  { keys: ["R"], description: mode.rejectLabel, handler: rejectSelectedQuery },
  { keys: ["S"], description: "Skip", handler: skipSelectedQuery },
  { keys: ["C"], description: "Clear the decision", handler: clearSelectedDecision },
  { keys: ["U"], description: "Undo; so does Ctrl+Z", handler: undoLastStep },
  { keys: ["/"], description: "Search; Enter returns to the list", handler: () => getElement("search").select() },
  { keys: ["I"], description: "Import decisions", handler: chooseImportFile },
  { keys: ["E"], description: "Export the decisions", handler: exportDecisions },
  { keys: ["?"], description: "Show this help", handler: showHelp },
];

/** Open the help dialog. */
function showHelp() {
  const rows = SHORTCUTS.flatMap(({ keys, labels = keys.map((key) => KEY_LABELS[key] ?? key), description }) => [
    createElement("dt", {}, labels.map((label) => createElement("kbd", {}, label))),
    createElement("dd", {}, description),
  ]);
  setChildren(getElement("shortcuts"), rows);
  getElement("help").showModal();
}

/** Return the key of an event as `SHORTCUTS` spells it, or undefined if the browser should handle the event. */
function getShortcutKey(event) {
  const isCharacter = event.key.length === 1;
  const key = isCharacter ? event.key.toUpperCase() : event.key;
  if (event.ctrlKey || event.metaKey || event.altKey) return key === "Z" && !event.shiftKey ? "U" : undefined;
  // A slider or a menu keeps its navigation keys.
  return isCharacter || !event.target.matches("input, select") ? key : undefined;
}

/** Run the shortcut for a keydown event, unless a dialog or a text input has the focus. */
function handleKeyDown(event) {
  if (event.defaultPrevented || event.isComposing || document.querySelector("dialog[open]")) return;
  if (event.target.matches("nav input")) {
    if (["Enter", "Escape"].includes(event.key)) getElement("list").focus();
    return;
  }
  const key = getShortcutKey(event);
  const shortcut = SHORTCUTS.find(({ keys }) => keys.includes(key));
  if (!shortcut) return;
  event.preventDefault();
  if (shortcut.isRepeatable || !event.repeat) shortcut.handler(key);
}

document.onkeydown = handleKeyDown;
getElement("show-help").onclick = showHelp;
