// One result: its title, snippet and fields, and its explanation when that is open.

import { h, marked } from "./dom.js";
import { explanation } from "./explain.js";
import { t } from "./language.js";

const textOf = (value) => (Array.isArray(value) ? value.join(", ") : String(value ?? ""));

// What has been done to a hit of the current reply, so that a redraw does not undo it.
const opened = new WeakSet();
const clicks = new WeakMap();

/** `report` sends a click, and is null when clicks do not count. */
export function hitItem(hit, { rank, badge, ranker, info, report }) {
  const field = (name) => marked(textOf(hit.fields[name]), hit.highlights[name]?.offsets);
  const titleText = info.title === null ? "" : textOf(hit.fields[info.title]);
  const title = titleText ? field(info.title) : hit.id;
  const others = info.fields.filter((name) => name !== info.title && textOf(hit.fields[name]));

  const receipt = h("span.receipt", { role: "status" });
  const showReceipt = () => {
    receipt.textContent = clicks.has(hit) ? t(clicks.get(hit) ? "clickRecorded" : "clickLost") : "";
    receipt.classList.toggle("problem", clicks.get(hit) === false);
  };
  const click = async () => {
    clicks.set(hit, await report(hit));
    showReceipt();
  };
  showReceipt();

  const [why, panel] = hit.explain ? disclosure(hit, titleText || hit.id, () => explanation(hit, ranker, info)) : [];
  return h(
    "li.hit",
    { "data-id": hit.id },
    h("div.place", {}, h("span.rank", {}, String(rank)), badge),
    h(
      "div.summary",
      {},
      h("h3", {}, report ? h("button.title", { onclick: click }, title) : title),
      hit.snippet && h("p.snippet", {}, marked(hit.snippet, hit.snippet_highlight.offsets)),
      h(
        "div.facts",
        {},
        hit.related && h("span.tag", { title: t("relatedHelp") }, t("related")),
        others.map((name) => h("span.fact", {}, h("span.quiet", {}, name), " ", field(name))),
        receipt,
        why,
      ),
    ),
    panel,
  );
}

/** A button, and the panel that it opens. The content is made only when it is wanted. */
function disclosure(hit, title, content) {
  const panel = h("div.panel");
  const button = h("button.plain.why", { "aria-label": t("whyFor", title) }, t("why"));
  const show = () => {
    button.setAttribute("aria-expanded", opened.has(hit));
    panel.replaceChildren(...(opened.has(hit) ? [content()] : []));
  };
  button.addEventListener("click", () => {
    if (!opened.delete(hit)) opened.add(hit);
    show();
  });
  show();
  return [button, panel];
}
