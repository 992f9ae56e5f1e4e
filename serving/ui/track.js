// Reports to ltr what a visitor saw of a reply, and what they did with it. It needs no other file.
//
//   const ltr = tracker({ service: "https://search.example", key: PUBLIC_KEY });
//   const reply = await ltr.call("/search", { query: "kettle" });
//   ...draw each hit in an element with data-id="its id", inside `list`...
//   ltr.watch(list, reply.search_id);

const SESSION = "ltr.session";
const SEEN_SHARE = 0.5; // of a hit, on the screen
const WAIT_MS = 2000; // before what was seen is sent, so that a scroll makes one report
const MOST_EVENTS = 100; // in a batch

let session = null;

/** It lasts as long as the tab does. */
export function sessionId() {
  // Not randomUUID, which is missing when the page comes over plain HTTP from another machine.
  const words = () => Array.from(crypto.getRandomValues(new Uint32Array(3)), (word) => word.toString(36)).join("");
  try {
    session ??= sessionStorage.getItem(SESSION) ?? words();
    sessionStorage.setItem(SESSION, session);
  } catch {
    session ??= words(); // the browser allows no storage
  }
  return session;
}

/** `key` may be a function. With `beacon: false` it is never put in an address, as the admin key must not be. */
export function tracker({ service = "", key = "", beacon = true } = {}) {
  const currentKey = typeof key === "function" ? key : () => key;
  const unsent = new Map(); // by search: all that has been seen of it
  let timer = null;
  let stopWatching = () => {};

  function post(path, body, keepalive = false) {
    const authorization = currentKey() && { authorization: `Bearer ${currentKey()}` };
    const headers = { "content-type": "application/json", ...authorization };
    return fetch(service + path, { method: "POST", headers, body: JSON.stringify(body), keepalive });
  }

  /** Resolves to whether `events` were stored. What was seen goes with them. */
  async function send(events, leaving = false) {
    clearTimeout(timer);
    timer = null;
    const reports = Array.from(unsent, ([search, ids]) => ({ search_id: search, doc_ids: ids }));
    unsent.clear();
    const batch = [...events, ...reports].slice(0, MOST_EVENTS);
    if (!batch.length) return true;
    if (leaving && beacon) {
      const address = `${service}/feedback?${new URLSearchParams({ key: currentKey() })}`;
      if (navigator.sendBeacon(address, JSON.stringify(batch))) return true;
    }
    const response = await post("/feedback", batch, true).catch(() => null);
    return Boolean(response?.ok) && (await response.json()).refused.every(({ index }) => index >= events.length);
  }

  const act = (action, id, search) => ({ action, doc_id: id, search_id: search, session_id: sessionId() });

  addEventListener("pagehide", () => send([], true));
  document.addEventListener("visibilitychange", () => document.hidden && send([], true));

  return {
    /** POSTs to /search, /suggest or /similar as this visitor, and resolves to the reply. */
    async call(path, body) {
      const response = await post(path, { session_id: sessionId(), ...body });
      const reply = await response.json();
      if (!response.ok) throw new Error(reply.error);
      return reply;
    },

    /** A click counts on any link in a hit, and on anything marked data-click. It ends any earlier watch. */
    watch(list, search, onReport = () => {}) {
      stopWatching();
      const hits = Array.from(list.querySelectorAll("[data-id]"));
      let deepest = -1;
      const observer = new IntersectionObserver(
        (entries) => {
          const places = entries.filter((entry) => entry.isIntersecting).map((entry) => hits.indexOf(entry.target));
          if (Math.max(...places) <= deepest) return;
          deepest = Math.max(...places); // those above it were scrolled past, and keep their positions
          unsent.set(search, hits.slice(0, deepest + 1).map((hit) => hit.dataset.id));
          timer ??= setTimeout(() => send([]), WAIT_MS);
        },
        { threshold: SEEN_SHARE },
      );
      const clicked = async ({ target, button }) => {
        const hit = target.closest("a[href], [data-click]")?.closest("[data-id]");
        if (button > 1 || !hits.includes(hit)) return; // the middle button opens it too, and the right one does not
        onReport(hit.dataset.id, await send([act("click", hit.dataset.id, search)], true));
      };
      hits.forEach((hit) => observer.observe(hit));
      for (const type of ["click", "auxclick"]) list.addEventListener(type, clicked);
      stopWatching = () => {
        observer.disconnect();
        for (const type of ["click", "auxclick"]) list.removeEventListener(type, clicked);
      };
    },

    stop: () => stopWatching(),

    /** On any page. It is credited to this visitor's last click on the product. */
    addToCart: (id) => send([act("add_to_cart", String(id))], true),
  };
}
