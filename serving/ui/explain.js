// "Why this rank": each recall leg's say, the model's contributions as diverging bars, and the rules.

import { h } from "./dom.js";
import { brief, t } from "./language.js";

const BARS = 7;

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const signed = (number) => `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(3)}`;

/** On a phone, a long name breaks between its words. */
const featureName = (name) => h("code", {}, name.split(/(?=[._])/).map((word) => [word, h("wbr")]));

export function explanation(hit, ranker, info) {
  const { explain } = hit;
  // With no query, or with a sort, the legs' scores had no part in the order.
  const note = { quality: "byQuality", sort: "bySort" }[ranker] ?? (explain.bm25 == null && "beyond");
  return h(
    "div.explanation",
    {},
    note ? h("p.quiet", {}, t(note)) : legs(hit, info),
    chart(explain),
    rules(explain),
  );
}

function legs({ score, explain }, info) {
  const place = (rank) => (rank == null ? t("notRecalled") : t("rank", rank));
  const figure = (name, value, detail) =>
    value != null && h("div", {}, h("dt", {}, name), h("dd", {}, brief(value), " ", h("small", {}, detail)));
  return h(
    "dl.legs",
    {},
    figure(t("score"), score),
    figure("BM25", explain.bm25, place(explain.bm25_rank)),
    info.rankers.includes("vector") && figure(t("cosine"), explain.cosine, place(explain.vector_rank)),
  );
}

/** A table, so that a screen reader gets the numbers that the bars draw. */
function chart({ contributions, features }) {
  const { base = 0, ...shares } = contributions ?? {};
  const largestFirst = Object.entries(shares).sort(([, a], [, b]) => Math.abs(b) - Math.abs(a));
  if (!largestFirst.length) return null;
  const shown = largestFirst.slice(0, BARS).filter(([, share]) => share);
  const rest = largestFirst.slice(shown.length).map(([, share]) => share);
  const bar = barScale(shown.map(([, share]) => share));
  const row = (name, value, share, drawn) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, name),
      h("td.value", {}, value),
      h("td.plot", {}, drawn),
      h("td.share", {}, signed(share)),
    );
  const valueOf = (name) => (features?.[name] == null ? t("missing") : brief(features[name]));
  const heading = (name, colspan) => h("th", { scope: "col", colspan }, t(name));
  return h(
    "table.chart",
    {},
    h("thead", {}, h("tr", {}, heading("feature"), heading("value"), heading("contribution", 2))),
    h("tbody", {}, shown.map(([name, share]) => row(featureName(name), valueOf(name), share, bar(share)))),
    // These get no bars, which would dwarf those of single features.
    h(
      "tfoot",
      {},
      rest.length > 0 && row(t("otherFeatures", rest.length), "", sum(rest)),
      row(t("base"), "", base),
      row(t("modelScore"), "", base + sum(Object.values(shares))),
    ),
  );
}

/** Draws shares on one scale, with zero placed so that the longest bars on either side fill the width. */
function barScale(shares) {
  const [low, high] = [Math.min(0, ...shares), Math.max(0, ...shares)];
  const percent = (length) => `${(100 * length) / (high - low || 1)}%`;
  return (share) => {
    const [axis, bar] = [h("span.axis"), h(`span.bar.${share < 0 ? "down" : "up"}`)];
    axis.style.left = percent(-low);
    bar.style.left = percent(Math.min(share, 0) - low);
    bar.style.width = percent(Math.abs(share));
    return [axis, bar];
  };
}

function rules({ rules: names, rank_before_rules: before }) {
  if (!names?.length) return null;
  return h(
    "p.rules",
    {},
    h("span.quiet", {}, t("rules")),
    names.map((name) => h("span.tag", {}, name)),
    before != null && h("span.quiet", {}, t("beforeRules", before)),
  );
}
