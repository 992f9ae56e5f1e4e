// Draws the outcome of a search: the count, facets, one or two columns and the pager, or why there are none.

import { Refusal } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { facetLists, filterChips, rangeText } from "./facets.js";
import { hitItem, titleOf } from "./hit.js";
import { rankerName, t, whole } from "./language.js";
import { fallen, moveBadge, moveSummary } from "./moves.js";
import { lastPage } from "./view.js";

/** An outcome is what `search` returns, or else `{ view, error }`. */
export function drawResults(outcome, info, actions) {
  const { view, error, columns } = outcome;
  const reply = columns?.[0].reply;
  const found = columns?.some(({ hits }) => hits.length);
  byId("filters").hidden = !info.facets.length && !info.sorts.length;
  fill(byId("facets"), facetLists(reply, info, view, actions));
  fill(byId("chips"), filterChips(view, actions));
  fill(byId("status"), reply && status(outcome, found, info));
  fill(byId("pager"), found && pager(outcome, actions));
  if (error) fill(byId("columns"), errorState(error, actions.retry));
  else fill(byId("columns"), found ? lists(outcome, info, actions) : emptyState(view, actions));
}

function status({ columns, view: { query }, original }, found, info) {
  if (original) return h("strong", {}, t("similarTo", titleOf(original, info)));
  const { total, corrected_query: corrected, excluded, query_filters: understood, confidence } = columns[0].reply;
  return [
    h("strong", {}, found && !total ? t("noExactMatch") : t("matches", whole(total))),
    query && t("matchesFor", corrected ?? query),
    corrected && [" ", h("span.tag", {}, t("corrected", query))],
    info.passages && found && confidence !== null && confidence < 0.5 && [" ", h("span.tag", {}, t("unlikely"))],
    excluded.map((word) => [" ", h("span.tag", {}, t("without", word))]),
    Object.entries(understood).map(([column, bounds]) => [" ", h("span.tag", {}, rangeText(column, bounds))]),
  ];
}

/** The reason in the page's language and, for the admin key, in the service's own words too. */
function warnings({ degraded, degraded_codes: codes }, { admin }) {
  if (!degraded.length) return null;
  const reasons = codes.map((code) => t("reasons")[code] ?? (code.startsWith("cross_encoder") && t("noCrossEncoder")));
  const plain = [...new Set(reasons.filter(Boolean))].join(" ") || t("degraded");
  return h("p.warning", {}, plain, admin && degraded.map((reason) => h("small", {}, reason)));
}

function lists({ view, columns, offset, logged }, info, actions) {
  const list = ({ reply, hits, ranks }, side) => {
    const about = { ranker: reply.ranker, info, counts: logged && actions.counting(), go: actions.go };
    const item = (hit) => {
      const rank = ranks?.get(hit.id) ?? offset + hits.indexOf(hit) + 1;
      return hitItem(hit, { ...about, rank, badge: side === 1 && moveBadge(hit, columns) });
    };
    const section = (heading, help, its) =>
      its.length > 0 && [h("h2.apart", {}, t(heading), " ", h("small", {}, t(help))), h("ol", {}, its.map(item))];
    // Related hits are set apart after the last match. One that ranks above a match stays where it was served.
    const matches = hits.slice(0, hits.findLastIndex((hit) => !hit.related) + 1);
    return h(
      "div.column",
      {},
      h(
        "header",
        {},
        h("h2", {}, rankerName(reply.ranker)),
        h("span.quiet", {}, t("took", whole(reply.took_ms))),
        side === 1 && moveSummary(columns),
      ),
      warnings(reply, info),
      h("div.served", {}, h("ol", {}, matches.map(item)), section("related", "relatedHelp", hits.slice(matches.length))),
      side === 1 && section("fell", "fellHelp", fallen(columns, offset)),
    );
  };
  if (columns.length === 1) return list(columns[0], 0);
  const unranked = view.sort || (!view.query && columns[0].reply.ranker === columns[1].reply.ranker);
  return [unranked && h("p.notice", {}, t("sameOrder")), h("div.paired", {}, columns.map(list))];
}

function pager({ view, columns, more, logged }, { turn }) {
  if (view.page === 1 && !more) return null;
  const continues = view.page === 1 ? logged || columns[0].reply.search_id : view.continues;
  const button = (name, page, possible) =>
    h("button.secondary", { disabled: possible ? null : "", onclick: () => turn({ page, continues }) }, t(name));
  return [
    button("previous", view.page - 1, view.page > 1),
    h("span.quiet", {}, t("page", view.page)),
    button("next", view.page + 1, more && view.page < lastPage(view.versus)),
  ];
}

const remedy = (name, onclick) => h("button.secondary", { onclick }, t(name));
const state = (title, help, button, role) => h("div.state", { role }, h("h2", {}, title), h("p", {}, help), button);

function emptyState(view, { go }) {
  if (view.page > 1) return state(t("emptyTitle"), t("pastTheEnd"), remedy("firstPage", () => go({})));
  if (!view.filters.size) return state(t("emptyTitle"), t("emptyHelp"));
  return state(t("emptyTitle"), t("emptyFiltered"), remedy("clearFilters", () => go({ filters: new Map() })));
}

export function errorState(error, retry) {
  const reason = error instanceof Refusal ? error.message : t("unreachable");
  return state(t("errorTitle"), reason, remedy("retry", retry), "alert");
}
