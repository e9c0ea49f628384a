// People's names: labels over the two views, and the list under them.

import { $, clamp, element, fillList, setText } from "../ui.js";

const LABEL_PX = { height: 22, padding: 16, letter: 7 };
const MAX_FULL_NAMES = 2; // In a crowd, all but the chosen person go by their numbers alone.

/**
 * Label each person, or other thing that has a `name`, at `x`, `y`, in shares of the view.
 * A label that would cover another moves up or down.
 */
export function placeLabels(view, people, chosen) {
  const [width, height] = [view.clientWidth, view.clientHeight];
  const placed = [];
  const count = people.filter(({ name }) => !name).length;
  for (const { id, name, colour, x, y } of people) {
    const text = name ?? (count <= MAX_FULL_NAMES || id === chosen ? `Person ${id}` : String(id));
    const half = (LABEL_PX.padding + LABEL_PX.letter * text.length) / 2;
    const left = clamp(x * width, half, width - half);
    const wanted = clamp(y * height - 4, LABEL_PX.height, height);
    const isFree = (bottom) =>
      bottom >= LABEL_PX.height &&
      bottom <= height &&
      placed.every(
        (other) =>
          Math.abs(other.left - left) >= other.half + half || Math.abs(other.bottom - bottom) > LABEL_PX.height - 1,
      );
    const beside = placed.flatMap(({ bottom }) => [bottom - LABEL_PX.height, bottom + LABEL_PX.height]);
    const cost = (bottom) => (bottom < wanted ? wanted - bottom : 2 * (bottom - wanted)); // Lower, it hides the head.
    const bottom = [wanted, ...beside].filter(isFree).sort((a, b) => cost(a) - cost(b))[0] ?? wanted;
    placed.push({ id, colour, text, half, left, bottom });
  }
  fillList(
    view,
    placed,
    ({ colour }) => coloured("span", colour),
    (label, { id, text, left, bottom }) => {
      setText(label, text);
      label.classList.toggle("chosen", id === chosen && count > 1);
      Object.assign(label.style, { left: `${left}px`, top: `${bottom}px` });
    },
  );
}

/** `describe` gives the words after a person's name. Pressing the chosen person again chooses nobody. */
export function listPeople(people, chosen, describe, onChoose) {
  const makeRow = ({ id, colour }) => {
    const button = coloured("button", colour);
    button.append(element("b"), element("span"));
    button.setAttribute("aria-label", `Person ${id}`);
    return element("li", {}, button);
  };
  fillList($("people"), people, makeRow, ({ firstChild: button }, person) => {
    button.setAttribute("aria-pressed", person.id === chosen);
    button.onclick = () => onChoose(person.id === chosen ? null : person.id);
    const isNamed = people.length <= MAX_FULL_NAMES || person.id === chosen;
    setText(button.firstChild, isNamed ? `Person ${person.id}` : String(person.id));
    setText(button.lastChild, isNamed ? describe(person) : "");
  });
}

function coloured(tag, colour) {
  const made = element(tag);
  made.style.setProperty("--colour", `rgb(${colour})`);
  return made;
}
