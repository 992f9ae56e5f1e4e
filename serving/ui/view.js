// A view is what the address bar holds: the query or a document to be like, filters, sort, rankers and page.

export const PAGE_SIZE = 10;
export const MAX_LIMIT = 2000;
const MAX_RESULTS = 10000;
const FILTER = "f.";
const BOUNDS = ["gte", "lt", "lte"];

export const sortsOf = (info) => info.sorts.flatMap((field) => [field, `-${field}`]);

/** Two rankers are compared from their first hit on, in one request each, so they page less deep than one does. */
export const lastPage = (versus) => (versus ? MAX_LIMIT : MAX_RESULTS) / PAGE_SIZE;

/** For a keyword, the values that are ticked; for a number or a date, its bounds. */
function readFilters(given, info) {
  const ticked = info.facets.map((field) => [field, given.getAll(FILTER + field)]);
  const bounded = info.sorts.map((field) => {
    const bounds = BOUNDS.map((bound) => [bound, given.get(`${bound}.${field}`)]).filter(([, value]) => value);
    return [field, Object.fromEntries(bounds)];
  });
  return new Map([...ticked, ...bounded].filter(([, wanted]) => Object.keys(wanted).length));
}

/** What this service or this key does not offer is dropped, so that an old or a shared link still opens. */
export function readView(info) {
  const given = new URLSearchParams(location.search);
  const among = (name, allowed) => (allowed.includes(given.get(name)) ? given.get(name) : "");
  const like = given.get("like") ?? "";
  const versus = info.admin && !like ? among("vs", info.rankers) : "";
  return {
    insights: info.admin && given.has("insights"),
    query: like ? "" : (given.get("q") ?? ""),
    like,
    filters: readFilters(given, info),
    sort: among("sort", sortsOf(info)),
    ranker: among("ranker", info.rankers) || "auto",
    versus,
    page: Math.min(Math.max(parseInt(given.get("page"), 10) || 1, 1), lastPage(versus)),
    // These live in the history and not in the link, since they name one person's search.
    continues: history.state?.continues ?? null,
    logged: history.state?.logged ?? null,
  };
}

export function writeView(view) {
  const search = new URLSearchParams();
  if (view.query) search.set("q", view.query);
  if (view.like) search.set("like", view.like);
  for (const [field, wanted] of view.filters) {
    if (Array.isArray(wanted)) wanted.forEach((value) => search.append(FILTER + field, value));
    else Object.entries(wanted).forEach(([bound, value]) => search.set(`${bound}.${field}`, value));
  }
  if (view.sort) search.set("sort", view.sort);
  if (view.ranker !== "auto") search.set("ranker", view.ranker);
  if (view.versus) search.set("vs", view.versus);
  if (view.page > 1) search.set("page", view.page);
  const address = new URL(location.pathname, location.href);
  address.search = search;
  history[address.href === location.href ? "replaceState" : "pushState"]({ continues: view.continues }, "", address);
}

/** So that Back and a reload show this search again without logging a second. */
export const rememberLogged = (searchId) => history.replaceState({ ...history.state, logged: searchId }, "");
