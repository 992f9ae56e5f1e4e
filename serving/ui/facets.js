// Facet lists, trees and ranges, and the chips of the filters in force.

import { h } from "./dom.js";
import { t, whole } from "./language.js";

const FOLDED_LENGTH = 6;
const SIGNS = { lt: "<", lte: "≤", gt: ">", gte: "≥" };
const unfolded = new Set(); // fields; it outlasts a redraw

const same = (first, second) => first.toLowerCase() === second.toLowerCase();
const isUnder = (value, parent) =>
  same(value.slice(0, parent.length), parent) && /^ ?>/.test(value.slice(parent.length));

export const rangeText = (field, bounds) =>
  Object.entries(bounds).map(([bound, value]) => `${field} ${SIGNS[bound]} ${value}`).join(", ");

function withFilter(filters, field, wanted) {
  const changed = new Map(filters).set(field, wanted);
  if (!Object.keys(wanted).length) changed.delete(field);
  return { filters: changed };
}

/** Ticking a category unticks those above and below it, which would only repeat it or undo it. */
function toggled(filters, field, value) {
  const ticked = filters.get(field) ?? [];
  const others = ticked.filter((each) => !same(each, value) && !isUnder(each, value) && !isUnder(value, each));
  return withFilter(filters, field, ticked.some((each) => same(each, value)) ? others : [...others, value]);
}

export function facetLists(reply, info, view, actions) {
  const names = Object.keys(reply?.facets ?? {});
  const useful = names.filter((field) => view.filters.has(field) || narrows(reply.facets[field], reply.total));
  if (!useful.length) return h("p.quiet", {}, t("noFacets"));
  return useful.map((field) => {
    const draw = info.sorts.includes(field) ? rangeFacet : keywordFacet;
    const content = draw(field, reply.facets[field], view, actions, reply.facet_stats?.[field], info);
    return h("div.facet", { role: "group", "aria-label": field }, h("h2", {}, field), content);
  });
}

const narrows = (values, total) => values.length > 1 || (values.length === 1 && (values[0].count < total || total === 1));

function option(field, value, label, count, pressed, onclick) {
  const attributes = { "aria-pressed": pressed, "data-focus": JSON.stringify([field, value]), onclick };
  return h("button.option", attributes, h("span", {}, label), h("span.count", {}, whole(count)));
}

function keywordFacet(field, values, view, { go, redraw }) {
  const ticked = view.filters.get(field) ?? [];
  const isTicked = (value) => ticked.some((each) => same(each, value));
  const isChosen = (value) => isTicked(value) || ticked.some((each) => isUnder(each, value));
  const roots = values.filter(({ parent }) => !parent);
  const branch = ({ value, count, parent }) => {
    const label = parent ? value.slice(parent.length).replace(/^ ?> ?/, "") : value;
    const opens = isChosen(value) || (!parent && roots.length <= FOLDED_LENGTH / 2);
    const children = values.filter((each) => opens && each.parent && same(each.parent, value));
    return [
      option(field, value, label, count, isTicked(value), () => go(toggled(view.filters, field, value))),
      children.length > 0 && h("div.children", {}, children.map(branch)),
    ];
  };
  const folds = roots.length > FOLDED_LENGTH + 1; // a button that hides one value saves no room
  const open = unfolded.has(field);
  const shown = roots.filter(({ value }, place) => !folds || open || place < FOLDED_LENGTH || isChosen(value));
  const fold = () => {
    if (!unfolded.delete(field)) unfolded.add(field);
    redraw();
  };
  return [
    shown.map(branch),
    folds &&
      h(
        "button.plain",
        { "aria-expanded": open, "data-focus": `fold ${field}`, onclick: fold },
        open ? t("showFewer") : t("showMore", roots.length - shown.length),
      ),
  ];
}

function rangeFacet(field, buckets, view, { go }, stats, info) {
  const bounds = view.filters.get(field) ?? {};
  const isDate = info.dates.includes(field);
  const box = (name, value, placeholder) =>
    h("input", {
      type: isDate ? "text" : "number",
      step: "any",
      value,
      placeholder,
      "aria-label": t(name, field),
      "data-focus": `${name} ${field}`,
    });
  const [from, to] = [box("from", bounds.gte, stats?.min), box("to", bounds.lte ?? bounds.lt, stats?.max)];
  const submit = (event) => {
    event.preventDefault();
    const typed = Object.entries({ gte: from.value, lte: to.value }).filter(([, value]) => value);
    go(withFilter(view.filters, field, Object.fromEntries(typed)));
  };
  const bucket = ({ value, count, range }) => {
    const pressed = rangeText(field, range) === rangeText(field, bounds);
    return option(field, value, value, count, pressed, () => go(withFilter(view.filters, field, pressed ? {} : range)));
  };
  const apply = h("button.secondary", { "data-focus": `apply ${field}`, "aria-label": t("applyRange", field) }, "→");
  return [h("form.range", { onsubmit: submit }, from, "–", to, apply), buckets.map(bucket)];
}

export function filterChips(view, { go }) {
  const chip = (text, change) => h("button.chip", { "aria-label": t("removeFilter", text), onclick: () => go(change) }, text);
  return Array.from(view.filters, ([field, wanted]) =>
    Array.isArray(wanted)
      ? wanted.map((value) => chip(`${field}: ${value}`, toggled(view.filters, field, value)))
      : chip(rangeText(field, wanted), withFilter(view.filters, field, {})),
  );
}
