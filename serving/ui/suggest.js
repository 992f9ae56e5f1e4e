// The list under the search box. The keyboard stays in the box, as in a browser's own address bar.

import { call } from "./api.js";
import { fill, h } from "./dom.js";

const WAIT_MS = 60; // after a key, so that a fast typist makes few requests

export function suggestUnder(box, list, choose) {
  let texts = [];
  let active = -1;
  let underWay = new AbortController();

  function show(shown, place = -1) {
    [texts, active] = [shown, place];
    const option = (text, number) =>
      h("li", { id: `suggestion-${number}`, role: "option", "aria-selected": number === active }, text);
    fill(list, texts.map(option));
    list.hidden = !texts.length;
    if (active < 0) box.removeAttribute("aria-activedescendant");
    else box.setAttribute("aria-activedescendant", `suggestion-${active}`);
  }

  function close() {
    underWay.abort();
    show([]);
  }

  box.addEventListener("input", async () => {
    underWay.abort();
    const { signal } = (underWay = new AbortController());
    await new Promise((resolve) => setTimeout(resolve, WAIT_MS));
    if (signal.aborted) return;
    const reply = box.value.trim() && (await call("/suggest", { query: box.value, limit: 8 }, signal).catch(() => null));
    if (!signal.aborted) show(reply ? reply.suggestions.map(({ text }) => text) : []);
  });
  box.addEventListener("keydown", (event) => {
    if (event.isComposing || !texts.length) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step || event.key === "Escape") event.preventDefault();
    if (step) show(texts, ((active + 1 + step + texts.length + 1) % (texts.length + 1)) - 1);
    if (event.key === "Escape") close();
    if (event.key === "Enter" && active >= 0) box.value = texts[active];
  });
  list.addEventListener("mousedown", (event) => {
    event.preventDefault(); // the box keeps the focus
    if (event.target === list) return;
    close();
    choose(event.target.textContent);
  });
  box.addEventListener("blur", close);
  box.form.addEventListener("submit", close);
}
