// Turns a view into requests, and their replies into one column of hits for each ranker.

import { call } from "./api.js";
import { sessionId } from "./track.js";
import { MAX_LIMIT, PAGE_SIZE } from "./view.js";

const MAX_FACETS = 20;
const CODE = /\b(sku|mpn|ean|upc|gtin|isbn|asin|barcode)s?$/i;
const LOOK_AHEAD = 40; // past the page, so that a hit from further down shows how far it rose

/** The price first, then the keywords but for those that only name a product, and then other numbers and dates. */
function facetsOf({ price, facets, sorts }) {
  const names = [...sorts.filter((name) => name === price), ...facets.filter((name) => !CODE.test(name)), ...sorts];
  return [...new Set(names)].slice(0, MAX_FACETS);
}

export async function search(view, info, { feedback, signal }) {
  const offset = (view.page - 1) * PAGE_SIZE;
  const counted = { count: true, multi_select: true, facets: facetsOf(info) };
  const common = {
    ...(view.like ? { id: view.like } : { query: view.query }),
    filters: Object.fromEntries(view.filters),
    sort: view.sort || null,
    explain: info.admin,
    passages: info.passages,
    log: false,
  };
  const ask = (options) => call(view.like ? "/similar" : "/search", { ...common, ...options }, signal);

  if (!view.versus) {
    const paging = { limit: PAGE_SIZE, offset, continues: offset ? view.continues : null };
    const logging = feedback && !view.logged ? { log: true, session_id: sessionId() } : {};
    const reply = await ask({ ranker: view.ranker, ...counted, ...paging, ...logging });
    const logged = feedback && (view.logged ?? reply.search_id);
    const original = view.like && (await call(`/documents/${encodeURIComponent(view.like)}`, undefined, signal));
    return { view, offset, logged, original, more: reply.more, columns: [{ reply, hits: reply.hits }] };
  }

  const end = offset + PAGE_SIZE;
  const limit = Math.min(end + LOOK_AHEAD, MAX_LIMIT);
  // One after the other: a worker runs one cross-encoder request at a time, and would degrade the second.
  const replies = [
    await ask({ ranker: view.ranker, limit, ...counted }),
    await ask({ ranker: view.versus, limit, count: true }),
  ];
  const columns = replies.map((reply) => ({
    reply,
    hits: reply.hits.slice(offset, end),
    ranks: new Map(reply.hits.map((hit, place) => [hit.id, place + 1])),
  }));
  return { view, offset, logged: false, more: replies.some((reply) => reply.hits.length > end), columns };
}
