// Small things that every screen uses.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Writing the same words again would make a screen reader repeat them, and lose a click that is under way. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Make a list's rows follow its items. A row lasts as long as its item's id, so it keeps the focus and its picture. */
export function fillList(list, items, makeRow, updateRow) {
  const rows = new Map([...list.children].map((row) => [row.dataset.id, row]));
  const wanted = items.map((item) => {
    const row = rows.get(String(item.id)) ?? makeRow(item);
    row.dataset.id = item.id;
    updateRow(row, item);
    return row;
  });
  if (wanted.length !== rows.size || wanted.some((row, n) => row !== list.children[n])) list.replaceChildren(...wanted);
}

/**
 * A "card" covers the picture, a "pill" leaves it in view, and null shows nothing.
 * `actions` are pairs of a label and a function. `share` is that of a progress bar, or NaN if it is not known.
 */
export function tell(kind, title, text = "", actions = [], share = null) {
  $("notice").hidden = !kind;
  if (!kind) return;
  $("notice").dataset.kind = kind;
  setText($("notice-title"), title);
  setText($("notice-text"), text);
  const bar = $("notice-progress");
  bar.hidden = share === null;
  if (Number.isFinite(share)) bar.value = share;
  else bar.removeAttribute("value");
  fillList(
    $("notice-actions"),
    actions.map(([id, act]) => ({ id, act })),
    ({ id }) => element("button", { textContent: id }),
    (button, { act }) => (button.onclick = () => act()),
  );
}

export const isOn = (control) => control.getAttribute("aria-checked") === "true";

/** Such as 1:05, or 1:05.20 with two decimals. */
export function clock(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals));
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return `${Math.floor(rounded / 60)}:${rest}`;
}

export const plural = (count, word) => `${count} ${word}${count === 1 ? "" : "s"}`;

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
