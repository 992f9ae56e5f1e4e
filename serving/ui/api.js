// Calls to the service. The key lasts as long as the tab does.

const KEY = "ltr.key";

/** The service said no. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const getKey = () => sessionStorage.getItem(KEY) ?? "";
export const hasKey = () => Boolean(getKey());
export const setKey = (key) => sessionStorage.setItem(KEY, key);

/** `ltr serve` prints the page's address with its key after the #, which a browser sends to no server. */
export function takeKeyFromAddress() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return false;
  setKey(key);
  history.replaceState(history.state, "", location.pathname + location.search); // so that a shared link has no key
  return true;
}

/** A GET, or with a body a POST. */
export async function call(path, body, signal) {
  const headers = new Headers(body && { "content-type": "application/json" });
  try {
    if (hasKey()) headers.set("authorization", `Bearer ${getKey()}`);
  } catch {
    throw new Refusal(401, ""); // no header can carry it, so it is no key
  }
  const response = await fetch(path, { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal });
  if (response.ok) return response.json();
  const refusal = await response.json().catch(() => null); // a proxy's errors are not JSON
  throw new Refusal(response.status, refusal?.error ?? `HTTP ${response.status}`);
}
