// Requests to the server.

/** A setting after the address's `#`. It is read each time, since a restarted server's new token may be pasted in. */
export const option = (name) => new URLSearchParams(location.hash.slice(1)).get(name);

/** The server said no, and why. */
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export function address(path, query = {}) {
  const url = new URL(`api/${path}`, location);
  url.search = new URLSearchParams({ ...query, token: option("token") ?? "" });
  return url;
}

export async function api(path, request = {}, query = {}) {
  const response = await fetch(address(path, query), request);
  if (!response.ok) throw new Refusal(await response.text(), response.status);
  return response;
}

export const getJson = async (path, query) => (await api(path, {}, query)).json();

export const reasonOf = (error) => (error instanceof Refusal ? error.message : "The server cannot be reached.");

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The page names a take itself, so that a request that is sent twice makes only one. */
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint32Array(3)), (n) => n.toString(16).padStart(8, "0")).join("");
