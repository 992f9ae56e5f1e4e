// Facet lists, and the chips of the filters in force. A field takes one value, since its counts follow the filter.

import { h } from "./dom.js";
import { t, whole } from "./language.js";

const FOLDED_LENGTH = 6;
const unfolded = new Set(); // fields; it outlasts a redraw

function toggled(filters, field, value) {
  const changed = new Map(filters);
  if (filters.get(field) === value) changed.delete(field);
  else changed.set(field, value);
  return { filters: changed };
}

export function facetLists(facets, view, actions) {
  const filled = Object.entries(facets ?? {}).filter(([, values]) => values.length);
  if (!filled.length) return h("p.quiet", {}, t("noFacets"));
  return filled.map(([field, values]) => facetList(field, values, view, actions));
}

function facetList(field, values, view, { go, redraw }) {
  const folds = values.length > FOLDED_LENGTH + 1; // a button that hides one value saves no room
  const open = unfolded.has(field);
  const option = ({ value, count }) =>
    h(
      "button.option",
      {
        "aria-pressed": view.filters.get(field) === value,
        "data-focus": JSON.stringify([field, value]),
        onclick: () => go(toggled(view.filters, field, value)),
      },
      h("span", {}, value),
      h("span.count", {}, whole(count)),
    );
  const fold = () => {
    if (!unfolded.delete(field)) unfolded.add(field);
    redraw();
  };
  return h(
    "div.facet",
    { role: "group", "aria-label": field },
    h("h2", {}, field),
    (folds && !open ? values.slice(0, FOLDED_LENGTH) : values).map(option),
    folds &&
      h(
        "button.plain",
        { "aria-expanded": open, "data-focus": `fold ${field}`, onclick: fold },
        open ? t("showFewer") : t("showMore", values.length - FOLDED_LENGTH),
      ),
  );
}

export function filterChips(view, { go }) {
  return Array.from(view.filters, ([field, value]) =>
    h(
      "button.chip",
      { "aria-label": t("removeFilter", `${field}: ${value}`), onclick: () => go(toggled(view.filters, field, value)) },
      `${field}: ${value}`,
    ),
  );
}
