// The admin API. Its URLs are relative, so the page works under any prefix.

const tokenKey = `weir-token:${location.pathname}`;

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;
export const setToken = (token) => sessionStorage.setItem(tokenKey, token);

// call resolves to the answer. Its error has the HTTP status, if there was one.
export async function call(method, endpoint, { query = {}, body } = {}) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  if (hasToken()) {
    // A header holds bytes, so a token goes as its UTF-8.
    headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem(tokenKey)))}`;
  }
  const url = new URL(`api/v1/${endpoint}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const response = await fetch(url, { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(method === "GET" ? 10_000 : 60_000) });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  throw Object.assign(new Error(problem.detail ?? `the answer was ${response.status}`), { status: response.status });
}

// poll shows what ask resolves to, or its error, about once an interval while
// the page is in view. It returns a function that asks again at once, and
// drops any answer still on its way.
export function poll(interval, ask, show, fail) {
  let timer, turn = 0;
  async function refresh() {
    const mine = ++turn, started = performance.now();
    clearTimeout(timer);
    try {
      if (document.hidden) return;
      await ask().then((answer) => mine === turn && show(answer), (error) => mine === turn && fail(error));
    } finally {
      const took = performance.now() - started;
      if (mine === turn) timer = setTimeout(refresh, Math.max(interval - took, took));
    }
  }
  document.addEventListener("visibilitychange", refresh);
  refresh();
  return refresh;
}
