// What moved between two rankers. The second column is read against the first.

import { h } from "./dom.js";
import { rankerName, t } from "./language.js";

/** Places gained, or null for a hit that the first ranker does not list. */
const gain = (hit, [first, second]) =>
  first.ranks.has(hit.id) ? first.ranks.get(hit.id) - second.ranks.get(hit.id) : null;

export function moveBadge(hit, columns) {
  const [{ ranks, reply }] = columns;
  const [places, was, ranker] = [gain(hit, columns), ranks.get(hit.id), rankerName(reply.ranker)];
  const badge = (kind, text, label) => h(`span.move.${kind}`, { role: "img", "aria-label": label, title: label }, text);
  if (places === null) return badge("new", t("new"), t("absent", ranks.size, ranker));
  if (places > 0) return badge("up", `↑${places}`, t("up", places, was, ranker));
  if (places < 0) return badge("down", `↓${-places}`, t("down", -places, was, ranker));
  return badge("same", "=", t("same", ranker));
}

/** The second ranker's own hits for the documents that it moved down off this page. */
export function fallen([first, second], offset) {
  const wasShown = (hit) => first.hits.some(({ id }) => id === hit.id);
  return second.reply.hits.slice(offset + second.hits.length).filter(wasShown);
}

export function moveSummary(columns) {
  const gains = columns[1].hits.map((hit) => gain(hit, columns));
  const kinds = [(places) => places > 0, (places) => places < 0, (places) => places === null];
  const counts = kinds.map((isKind) => gains.filter(isKind).length);
  return h("span.moves", {}, counts.some(Boolean) ? t("moves", ...counts) : t("noMoves"));
}

/** Pointing at a hit, or tabbing into it, lights up the same document in the other column. */
export function lightTwins(container) {
  const light = (element) => {
    const id = element?.closest(".paired .hit")?.dataset.id;
    container.querySelectorAll(".hit").forEach((hit) => hit.classList.toggle("twin", hit.dataset.id === id));
  };
  for (const type of ["pointerover", "focusin"]) container.addEventListener(type, (event) => light(event.target));
  for (const type of ["pointerleave", "focusout"]) container.addEventListener(type, () => light(null));
}
