// JSON values in the browser's storage, under keys that are specific to this run.
// Even the access to a storage area throws if the browser's settings block it.

// Reviewers have decisions saved under this key, so neither it nor the format of its entries may change.
const DECISIONS_SLOT = { area: "localStorage", key: `taxograft:${pageData.runId}` };
const VIEW_SLOT = { area: "localStorage", key: `${DECISIONS_SLOT.key}:view` };
// Session storage survives a reload and has its own quota, so a long history cannot displace decisions.
const UNDO_SLOT = { area: "sessionStorage", key: `${DECISIONS_SLOT.key}:undo` };

/** Return the value in a slot, or null if there is none or it cannot be read. */
function readStoredValue({ area, key }) {
  try {
    return JSON.parse(window[area].getItem(key));
  } catch {
    return null;
  }
}

/** Write `value` to a slot, and return whether that succeeded. After a failure the slot keeps its old value. */
function writeStoredValue({ area, key }, value) {
  try {
    window[area].setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
