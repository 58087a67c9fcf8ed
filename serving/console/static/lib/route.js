// Where the reader is. It is all in the URL's fragment, which survives a reload and is never sent to a server.

export function current() {
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { page: page || "overview", params: Object.fromEntries(new URLSearchParams(query)) };
}

export function link(page, params = {}) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value != null && value !== ""));
  return `#/${page}${query.size ? `?${query}` : ""}`;
}

/** Note a choice made within a page, without drawing the page again. */
export function remember(changes) {
  const { page, params } = current();
  history.replaceState(null, "", link(page, { ...params, ...changes }));
}
