// One result: its image, title, price, snippet, variants and fields, and its explanation when that is open.

import { h, marked } from "./dom.js";
import { explanation } from "./explain.js";
import { money, t } from "./language.js";

const OPTION_VALUES = 8;
const textOf = (value) => (Array.isArray(value) ? value.join(", ") : String(value ?? ""));

/** Only what a browser would fetch from a host: no script, and no path, which would be this service's. */
const webAddress = (value) => [value].flat().find((each) => /^(https?:)?\/\//i.test(each ?? ""));

// What has been done to a hit of the current reply, so that a redraw does not undo it.
const opened = new WeakSet();
export const clicks = new WeakMap();

export const titleOf = ({ id, fields }, info) => textOf(fields[info.title]) || id;

/** With `counts`, its title takes clicks for the tracker. */
export function hitItem(hit, { rank, badge, ranker, info, counts, go }) {
  const { fields } = hit;
  const field = (name) => marked(textOf(fields[name]), hit.highlights[name]?.offsets);
  const title = textOf(fields[info.title]) ? field(info.title) : hit.id;
  const special = [info.title, info.image, info.link, info.price, info.variants];
  const others = info.fields.filter((name) => !special.includes(name) && textOf(fields[name]));
  const [image, link] = [webAddress(fields[info.image]), webAddress(hit.passage?.link ?? fields[info.link])];
  const variants = Array.isArray(fields[info.variants]) ? fields[info.variants] : [];

  const [why, panel] = hit.explain ? disclosure(hit, titleOf(hit, info), () => explanation(hit, ranker, info)) : [];
  const findSimilar = () => go({ like: hit.id, query: "", filters: new Map(), sort: "" });
  return h(
    "li.hit",
    { "data-id": hit.id },
    h("div.place", {}, h("span.rank", {}, String(rank)), badge),
    h(
      "div.summary",
      {},
      image && h("img", { src: image, alt: "", loading: "lazy", onerror: ({ target }) => target.classList.add("lost") }),
      h(
        "div.text",
        {},
        h("div.heading", {}, h("h3", {}, clickable(title, link, counts)), price(fields[info.price], variants)),
        hit.passage?.heading && h("p.quiet.where", {}, hit.passage.heading),
        hit.snippet && h("p.snippet", {}, marked(hit.snippet, hit.snippet_highlight.offsets)),
        h(
          "div.facts",
          {},
          h("code.id", {}, hit.id, hit.passage?.anchor && `#${hit.passage.anchor}`),
          hit.related && h("span.tag", { title: t("relatedHelp") }, t("relatedTag")),
          options(variants).map(([name, values]) => fact(name, values)),
          others.map((name) => fact(name, field(name))),
          receipt(hit),
          h("span.actions", {}, h("button.plain", { onclick: findSimilar }, t("similar")), why),
        ),
      ),
    ),
    panel,
  );
}

const fact = (name, value) => h("span.fact", {}, h("span.quiet", {}, name), " ", value);

function clickable(title, link, counts) {
  if (link) return h("a.title", { href: link, target: "_blank", rel: "noreferrer" }, title);
  return counts ? h("button.title", { "data-click": "" }, title) : title;
}

function price(least, variants) {
  if (typeof least !== "number") return null;
  const varies = variants.some((variant) => variant?.price > least);
  return h("span.price", {}, varies ? t("priceFrom", money(least)) : money(least));
}

/** Each option with the values that it comes in. */
function options(variants) {
  const chosen = variants.flatMap((variant) => Object.entries(variant?.options ?? {}));
  return [...new Set(chosen.map(([name]) => name))].map((name) => {
    const values = [...new Set(chosen.filter(([each]) => each === name).map(([, value]) => value))];
    return [name, values.slice(0, OPTION_VALUES).join(", ") + (values.length > OPTION_VALUES ? ", …" : "")];
  });
}

export function receipt(hit, element = h("span.receipt", { role: "status" })) {
  element.textContent = clicks.has(hit) ? t(clicks.get(hit) ? "clickRecorded" : "clickLost") : "";
  element.classList.toggle("problem", clicks.get(hit) === false);
  return element;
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
