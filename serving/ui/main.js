// Holds the page's state, and joins the controls to the address bar and the service.

import { call, getKey, hasKey, setKey, takeKeyFromAddress } from "./api.js";
import { drawControls, drawMasthead } from "./controls.js";
import { byId, fill, keepingFocus } from "./dom.js";
import { clicks, receipt } from "./hit.js";
import { drawInsights } from "./insights.js";
import { switchLanguage, t, translatePage } from "./language.js";
import { lightTwins } from "./moves.js";
import { drawResults, errorState } from "./results.js";
import { search } from "./search.js";
import { suggestUnder } from "./suggest.js";
import { tracker } from "./track.js";
import { readView, rememberLogged, writeView } from "./view.js";

const [query, results, feedback] = ["query", "results", "feedback"].map(byId);

const tracking = tracker({ key: getKey, beacon: false });

let insights = null;
let info = null; // null until the service lets us in
let barrier = null; // why it has not
let outcome = null; // of the latest search to finish
let fallback = null; // the ranker that last answered for `auto`
let underWay = new AbortController();

const actions = {
  go,
  redraw: draw,
  retry: load,
  counting: () => feedback.checked,
  async turn(paging) {
    await go(paging);
    results.focus({ preventScroll: true });
    scrollTo(0, 0);
  },
};

function draw() {
  const locked = barrier?.status === 401;
  translatePage();
  drawMasthead(info, fallback);
  const showsInsights = Boolean(info && readView(info).insights);
  byId("bench").hidden = !info || showsInsights;
  byId("insights").hidden = !showsInsights;
  byId("gate").hidden = !locked;
  fill(byId("key-problem"), locked && hasKey() && t("wrongKey"));
  fill(byId("outage"), barrier && !locked && errorState(barrier, connect));
  if (!info) return;
  drawControls(info, readView(info));
  if (showsInsights && insights) drawInsights(byId("insights"), insights);
  if (outcome) keepingFocus(() => drawResults(outcome, info, actions), results);
  track();
}

function track() {
  tracking.stop();
  if (!(outcome?.logged && feedback.checked)) return;
  const { hits } = outcome.columns[0];
  tracking.watch(byId("columns"), outcome.logged, (id, stored) => {
    const hit = hits.find((each) => each.id === id);
    clicks.set(hit, stored);
    const element = byId("columns").querySelector(`[data-id="${CSS.escape(id)}"] .receipt`);
    if (element) receipt(hit, element);
  });
}

/** The live model may have changed, or `ltr ui` have been started. */
async function refreshHeader() {
  const latest = info && (await call("/info").catch(() => null));
  if (!info || latest?.admin !== info.admin) return;
  info = latest;
  drawMasthead(info, fallback);
}

async function loadInsights() {
  fill(byId("insights"), t("reading"));
  try {
    insights = await call("/insights");
    draw();
  } catch (error) {
    fill(byId("insights"), errorState(error, loadInsights));
  }
}

function shutOut(error) {
  underWay.abort();
  [info, outcome, barrier] = [null, null, error];
  draw();
  byId("key").focus();
}

async function connect() {
  try {
    [info, barrier] = [await call("/info"), null];
  } catch (error) {
    return shutOut(error);
  }
  draw();
  return followAddress();
}

function followAddress() {
  query.value = readView(info).query;
  return readView(info).insights ? loadInsights() : load();
}

/** Any change but a turn of the page starts again from the first. */
function go(changes) {
  writeView({ ...readView(info), page: 1, continues: null, ...changes });
  return followAddress();
}

async function load() {
  underWay.abort();
  const { signal } = (underWay = new AbortController());
  const view = readView(info);
  document.title = view.query ? `${view.query} · ltr` : "ltr";
  results.setAttribute("aria-busy", true);
  const latest = await search(view, info, { feedback: feedback.checked, signal }).catch((error) => ({ view, error }));
  if (signal.aborted) return; // a later search has taken over
  if (latest.error?.status === 401) return shutOut(latest.error);
  if (latest.logged) rememberLogged(latest.logged);
  if (info.admin && latest.columns && latest.columns[0].reply.model !== (info.model?.name ?? null)) await refreshHeader();
  if (signal.aborted) return;
  results.setAttribute("aria-busy", false);
  const answerer = latest.columns?.[0].reply.ranker;
  if (view.ranker === "auto" && ["blend", "late-interaction", "cross-encoder"].includes(answerer)) fallback = answerer;
  outcome = latest;
  draw();
}

// Only Enter searches. Searching at each keystroke would log half-typed queries as if someone had meant them.
let composing = false;
query.addEventListener("compositionstart", () => (composing = true));
query.addEventListener("compositionend", () => (composing = false));
query.addEventListener("keydown", (event) => {
  // Safari ends the composition first, and then sends the Enter that ended it with this code.
  if (event.key === "Enter" && event.keyCode === 229 && !composing) event.preventDefault();
});
byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  if (!composing) go({ query: query.value.trim(), like: "" });
});
suggestUnder(query, byId("suggestions"), (text) => go({ query: text, like: "" }));

for (const name of ["ranker", "versus", "sort"]) {
  byId(name).addEventListener("change", ({ target }) => go({ [name]: target.value, query: query.value.trim() }));
}
// A click needs a logged search to belong to, so turning the switch on searches again.
feedback.addEventListener("change", () => (feedback.checked ? load() : draw()));

byId("gate").addEventListener("submit", async (event) => {
  event.preventDefault();
  setKey(byId("key").value.trim());
  byId("key").value = "";
  await connect();
  if (info) query.focus();
});
byId("change-key").addEventListener("click", () => {
  setKey("");
  shutOut({ status: 401 });
});
byId("language").addEventListener("click", () => {
  switchLanguage();
  draw();
});
byId("skip").addEventListener("click", (event) => {
  event.preventDefault(); // following the link would add to the history, and search again
  results.focus();
});

addEventListener("focus", refreshHeader);
addEventListener("popstate", () => info && followAddress());
addEventListener("keydown", (event) => {
  const typing = event.target === query || event.target === byId("key");
  if (event.key !== "/" || typing || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  query.focus();
  query.select();
});

// On a narrow screen the filters start folded, so that the results come first. The width is style.css's.
const narrow = matchMedia("(max-width: 860px)");
const foldFilters = () => (byId("filters").open = !narrow.matches);
narrow.addEventListener("change", foldFilters);

addEventListener("hashchange", () => takeKeyFromAddress() && connect());

takeKeyFromAddress();
foldFilters();
lightTwins(byId("columns"));
draw();
connect();
