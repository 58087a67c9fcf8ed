// Calls to the server. The key stays in this tab's session storage, and travels only in a header.

const KEY = "nextwatch.key";

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

/** A failure has the reply's `status`, or 0 if there was none. A 401 also fires "locked" on the window. */
export async function call(name, body = {}) {
  const headers = { "content-type": "application/json" };
  if (hasKey()) headers.authorization = `Bearer ${sessionStorage.getItem(KEY)}`;
  const reply = await fetch(`console/api/${name}`, { method: "POST", headers, body: JSON.stringify(body) }).catch(
    () => {
      throw failure(0, "The server does not answer.");
    },
  );
  if (reply.ok) return reply.json();
  if (reply.status === 401) dispatchEvent(new Event("locked"));
  const { error } = await reply.json().catch(() => ({ error: `The server answered ${reply.status}.` }));
  throw failure(reply.status, error);
}

const failure = (status, message) => Object.assign(new Error(message), { status });
