// "Why this rank": each recall leg's say, what raised and lowered the score in a few groups that open, and the rules.

import { h } from "./dom.js";
import { brief, inLanguage, t } from "./language.js";

const LEAST_SHOWN = 0.0005; // less rounds to nothing
const GROUPS = ["words", "meaning", "clicks", "product", "visitor", "own"];

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const signed = (number) => `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(3)}`;

export function explanation(hit, ranker, info) {
  const { explain } = hit;
  // With no query, or with a sort, the legs' scores had no part in the order.
  const note = { quality: "byQuality", sort: "bySort", similar: "bySimilarity" }[ranker] ?? (explain.bm25 == null && "beyond");
  return h(
    "div.explanation",
    {},
    note ? h("p.quiet", {}, t(note)) : legs(hit, info),
    chart(explain, info.model?.features ?? {}),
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

/** A feature with no description is one of the user's own. */
function chart({ contributions, features }, described) {
  const { base = 0, ...shares } = contributions ?? {};
  const used = Object.entries(shares).filter(([, share]) => share);
  if (!used.length) return null;
  const groups = GROUPS.map((group) => [group, used.filter(([name]) => (described[name]?.group ?? "own") === group)]);
  const filled = groups.filter(([, members]) => members.length);
  const total = (members) => sum(members.map(([, share]) => share));
  const bar = barScale([...filled.map(([, members]) => total(members)), ...used.map(([, share]) => share)]);
  const row = (tag, label, value, share, drawn) =>
    h(tag, {}, label, h("span.value", {}, value), h("span.plot", {}, drawn), h("span.share", {}, signed(share)));
  const feature = ([name, share]) => {
    const label = h("span.label", { title: name }, described[name] ? inLanguage(described[name]) : name);
    return row("div.row.feature", label, features[name] == null ? t("missing") : brief(features[name]), share, bar(share));
  };
  const side = (heading, members) =>
    members.length > 0 && [h("h4", {}, t(heading)), members.sort(([, a], [, b]) => Math.abs(b) - Math.abs(a)).map(feature)];
  const group = ([name, members]) =>
    h(
      "details.group",
      {},
      row("summary.row", h("span.label", {}, t("groups")[name]), "", total(members), bar(total(members))),
      side("lowered", members.filter(([, share]) => share <= -LEAST_SHOWN)),
      side("raised", members.filter(([, share]) => share >= LEAST_SHOWN)),
    );
  return h(
    "div.chart",
    {},
    filled.map(group),
    row("div.row.quiet", h("span.label", {}, t("base")), "", base),
    row("div.row.total", h("span.label", {}, t("modelScore")), "", base + total(used)),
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
