// Making elements. Strings only ever become text nodes, so nothing in a catalog or a query can be taken for markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter(Boolean);

/** h("button.chip", { onclick, title }, "text", node, [more]). Children that are falsy are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
}

/** The text with its matches marked. Offsets count code points, where a string's own indices count UTF-16 units. */
export function marked(text, offsets = []) {
  const characters = Array.from(text);
  const slice = (start, end) => characters.slice(start, end).join("");
  const parts = [];
  let done = 0;
  for (const [start, end] of offsets) {
    parts.push(slice(done, start), h("mark", {}, slice(start, end)));
    done = end;
  }
  return [...parts, slice(done)];
}

/** Redraws, and gives the focus back to the control with the same `data-focus`, or else to `fallback`. */
export function keepingFocus(redraw, fallback) {
  const focused = document.activeElement;
  redraw();
  if (focused.isConnected) return;
  const name = focused.dataset.focus;
  const successor = [...document.querySelectorAll("[data-focus]")].find((each) => each.dataset.focus === name);
  (successor ?? fallback).focus({ preventScroll: true });
}
