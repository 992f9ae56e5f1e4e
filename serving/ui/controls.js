// What frames the results: the live model, and the choices of ranker and sort.

import { hasKey } from "./api.js";
import { byId, fill, h } from "./dom.js";
import { moment, rankerName, t, whole } from "./language.js";
import { sortsOf } from "./view.js";

/** `fallback` is the ranker that last answered for `auto`, once one has. */
export function drawMasthead(info, fallback) {
  byId("change-key").hidden = !(info && (hasKey() || !info.admin));
  byId("insights-link").hidden = !info?.admin;
  fill(byId("documents"), info && t("documents", whole(info.documents)));
  fill(byId("model"), info && liveModel(info, fallback));
}

function liveModel({ admin, model, rankers }, fallback) {
  if (!admin) return h("span.quiet", {}, t("publicKey"));
  if (!model) {
    const serving = fallback ?? (rankers.includes("cross-encoder") ? "cross-encoder" : "blend");
    return [h("span.lamp.idle", {}, t("noModel")), h("span.quiet", {}, t("servedBy", rankerName(serving)))];
  }
  return [
    h("span.lamp", {}, t("liveModel")),
    h("code", { title: model.verdict }, model.name),
    h("span.quiet", {}, `${rankerName(model.kind)} · ${t("trained", moment(model.trained))}`),
    model.run_url && runLink(model),
  ];
}

const runLink = ({ run_url: href, run_is_served: isServed }) =>
  isServed ? h("a", { href, target: "_blank", rel: "noreferrer" }, t("run")) : h("span.quiet", {}, t("startUi"));

export function drawControls(info, view) {
  const rankers = info.admin ? info.rankers.map((ranker) => [ranker, rankerName(ranker)]) : [];
  const sorts = sortsOf(info).map((sort) => [
    sort,
    info.sorts.includes(sort) ? t("ascending", sort) : t("descending", sort.slice(1)),
  ]);
  offer("ranker", rankers, view.ranker);
  offer("versus", [["", t("nothing")], ...rankers], view.versus);
  offer("sort", [["", t("relevance")], ...sorts], view.sort);
  const help = !byId("feedback").checked ? "feedbackOff" : view.versus ? "feedbackPaused" : "feedbackOn";
  fill(byId("feedback-help"), t(help));
}

function offer(id, choices, chosen) {
  const select = byId(id);
  fill(select, choices.map(([value, label]) => h("option", { value }, label)));
  select.value = chosen;
  select.parentElement.hidden = choices.length < 2;
}
