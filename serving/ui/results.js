// Draws the outcome of a search: the count, facets, one or two columns and the pager, or why there are none.

import { Refusal } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { facetLists, filterChips } from "./facets.js";
import { hitItem } from "./hit.js";
import { rankerName, t, whole } from "./language.js";
import { moveBadge, moveSummary } from "./moves.js";
import { lastPage } from "./view.js";

/** An outcome is what `search` returns, or else `{ view, error }`. */
export function drawResults(outcome, info, actions) {
  const { view, error, columns } = outcome;
  const reply = columns?.[0].reply;
  const found = columns?.some(({ hits }) => hits.length);
  byId("filters").hidden = !info.facets.length;
  fill(byId("facets"), facetLists(reply?.facets, view, actions));
  fill(byId("chips"), filterChips(view, actions));
  fill(byId("status"), reply && status(reply, view));
  fill(byId("pager"), found && pager(outcome, actions));
  if (error) fill(byId("columns"), errorState(error, actions.retry));
  else fill(byId("columns"), found ? lists(outcome, info, actions) : emptyState(view, actions));
}

const SIGNS = { lt: "<", lte: "≤", gt: ">", gte: "≥" };
const rangeOf = (column, bounds) => Object.entries(bounds).map(([bound, value]) => `${column} ${SIGNS[bound]} ${value}`).join(", ");

function status({ total, corrected_query: corrected, excluded, query_filters: understood }, { query }) {
  return [
    h("strong", {}, t("matches", whole(total))),
    query && t("matchesFor", corrected ?? query),
    corrected && [" ", h("span.tag", {}, t("corrected", query))],
    excluded.map((word) => [" ", h("span.tag", {}, t("without", word))]),
    Object.entries(understood).map(([column, bounds]) => [" ", h("span.tag", {}, rangeOf(column, bounds))]),
  ];
}

function lists({ view, columns, offset, logged }, info, actions) {
  const list = ({ reply, hits }, side) => {
    const report = logged && actions.counting() ? (hit) => actions.report(reply, hit) : null;
    const item = (hit, place) => {
      const badge = side === 1 && moveBadge(hit, columns);
      return hitItem(hit, { rank: offset + place + 1, badge, ranker: reply.ranker, info, report });
    };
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
      reply.degraded.map((reason) => h("p.warning", {}, h("strong", {}, t("degraded")), " ", reason)),
      h("ol", { start: offset + 1 }, hits.map(item)),
    );
  };
  if (columns.length === 1) return list(columns[0], 0);
  const unranked = view.sort || (!view.query && columns[0].reply.ranker === columns[1].reply.ranker);
  return [unranked && h("p.notice", {}, t("sameOrder")), h("div.paired", {}, columns.map(list))];
}

function pager({ view, columns, more }, { turn }) {
  if (view.page === 1 && !more) return null;
  const continues = view.page === 1 ? columns[0].reply.search_id : view.continues;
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
