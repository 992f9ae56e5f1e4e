// A view is what the address bar holds: the query, filters, sort, rankers and page.

export const PAGE_SIZE = 10;
export const MAX_LIMIT = 2000;
const MAX_RESULTS = 10000;
const FILTER = "f.";

export const sortsOf = (info) => info.sorts.flatMap((field) => [field, `-${field}`]);

/** Two rankers are compared from their first hit on, in one request each, so they page less deep than one does. */
export const lastPage = (versus) => (versus ? MAX_LIMIT : MAX_RESULTS) / PAGE_SIZE;

/** What this service or this key does not offer is dropped, so that an old or a shared link still opens. */
export function readView(info) {
  const given = new URLSearchParams(location.search);
  const among = (name, allowed) => (allowed.includes(given.get(name)) ? given.get(name) : "");
  const filtered = info.facets.filter((field) => given.has(FILTER + field));
  const versus = info.admin ? among("vs", info.rankers) : "";
  return {
    query: given.get("q") ?? "",
    filters: new Map(filtered.map((field) => [field, given.get(FILTER + field)])),
    sort: among("sort", sortsOf(info)),
    ranker: among("ranker", info.rankers) || "auto",
    versus,
    page: Math.min(Math.max(parseInt(given.get("page"), 10) || 1, 1), lastPage(versus)),
    // It lives in the history and not in the link, since it names one person's search.
    continues: history.state?.continues ?? null,
  };
}

export function writeView(view) {
  const search = new URLSearchParams();
  if (view.query) search.set("q", view.query);
  for (const [field, value] of view.filters) search.set(FILTER + field, value);
  if (view.sort) search.set("sort", view.sort);
  if (view.ranker !== "auto") search.set("ranker", view.ranker);
  if (view.versus) search.set("vs", view.versus);
  if (view.page > 1) search.set("page", view.page);
  const address = new URL(location.pathname, location.href);
  address.search = search;
  history[address.href === location.href ? "replaceState" : "pushState"]({ continues: view.continues }, "", address);
}
