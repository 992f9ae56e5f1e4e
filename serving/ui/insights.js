// The search team's view: how search has gone day by day, and the queries to look at, each a link to its results.

import { fill, h } from "./dom.js";
import { percent, t, whole } from "./language.js";

export function drawInsights(container, insights) {
  if (!insights.days.length) return fill(container, h("div.state", {}, h("h2", {}, t("noSearches"))));
  const searches = (each) => whole(each.searches);
  fill(
    container,
    h(
      "div.trends",
      {},
      trend("searches", whole, insights),
      trend("click_rate", percent, insights),
      trend("zero_result_rate", percent, insights),
    ),
    h(
      "div.lists",
      {},
      table("top", insights.top, { searches, click_rate: (each) => percent(each.click_rate) }),
      table("rising", insights.rising, { searches, expected: (each) => whole(each.expected) }),
      table("zero_results", insights.zero_results, { searches }),
      table("no_clicks", insights.no_clicks, { searches }),
    ),
    synonyms(insights),
  );
}

const card = (name, ...content) => h("section.card", { "aria-label": t(name) }, h("h2", {}, t(name)), content);
const resultsLink = (query) => h("a", { href: `/?${new URLSearchParams({ q: query })}` }, query);

/** A bar for each day, and a flag on those when a model went live or was withdrawn. */
function trend(measure, format, { days, releases, [measure]: overall }) {
  const most = Math.max(...days.map((day) => day[measure] ?? 0));
  const [first, last] = [days[0].date, days.at(-1).date];
  const isMarked = releases.some(({ date }) => date <= last);
  const column = (day) => {
    const moves = releases.filter(({ date }) => date === day.date).map(({ action, model }) => t(action, model));
    const label = [`${day.date}: ${format(day[measure])}`, ...moves].join("\n");
    const bar = h("span");
    bar.style.height = `${(100 * (day[measure] ?? 0)) / (most || 1)}%`;
    return h(moves.length ? "li.released" : "li", { title: label, "aria-label": label }, bar);
  };
  return card(
    measure,
    h("p.figure", {}, format(overall), " ", h("small", {}, t("highestDay", format(most)))),
    h("ol.days", {}, days.map(column)),
    h("p.ends", {}, h("span", {}, first), isMarked && h("span.legend", {}, t("release")), h("span", {}, last)),
  );
}

function table(name, rows, columns) {
  if (!rows.length) return card(name, h("p.quiet", {}, t("noneListed")));
  const headings = ["query", ...Object.keys(columns)].map((each) => h("th", { scope: "col" }, t(each)));
  const line = (row) =>
    h("tr", {}, h("td", {}, resultsLink(row.query)), Object.values(columns).map((cell) => h("td", {}, cell(row))));
  return card(name, h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows.map(line))));
}

function synonyms({ synonyms: proposed, synonym_settings: lines }) {
  if (!proposed.length) return card("synonyms", h("p.quiet", {}, t("noneListed")));
  const item = ({ evidence, visitors, example: [first, second] }) =>
    h(
      "li",
      {},
      resultsLink(first),
      evidence === "reworded" ? " → " : " ↔ ",
      resultsLink(second),
      " ",
      h("span.quiet", {}, t(evidence === "reworded" ? "reworded" : "sameClicks", whole(visitors))),
    );
  return card("synonyms", h("ul", {}, proposed.map(item)), h("p.quiet", {}, t("paste")), h("pre", {}, lines));
}
