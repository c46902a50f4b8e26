// HTTP and WebSocket clients for Waldo's API.

const MAX_UPLOAD_BYTES = 100e6;
const DEFAULT_TIMEOUT_MS = 8000;
const RECONNECT_DELAY_MS = 1000;
/** A response is overdue, and the page is shown as offline, after this fraction of the timeout. */
const OVERDUE_FRACTION = 0.3;

const connectionListeners = [];
/** Aborts the HTTP requests in flight when a WebSocket times out, as nothing else would end them. */
let abortController = new AbortController();
let requestLogin = async () => false;

/** Call `listener(isConnected)` whenever Waldo stops or resumes responding. */
export const onConnectionChange = (listener) => connectionListeners.push(listener);

/** `handler()` runs when a request lacks a login, and resolves to whether to send it again. */
export const setLoginHandler = (handler) => (requestLogin = handler);

function setConnected(isConnected) {
  if (document.body.classList.contains("offline") !== isConnected) return;
  document.body.classList.toggle("offline", !isConnected);
  for (const listener of connectionListeners) listener(isConnected);
}

/**
 * A failed request. `key` and `reason` are set when a setting failed validation. Without a
 * `status`, no response arrived.
 */
export class ApiError extends Error {
  constructor({ error, key, reason }, status) {
    super(error);
    Object.assign(this, { key, reason, status });
  }
}

export const buildApiUrl = (path, query = {}) => `/api/${path}?${new URLSearchParams(query)}`;

export const getJson = (path, query) => fetchJson(buildApiUrl(path, query));

/** Call `handleResponse` with the response of `path` repeatedly, and track the connection. */
export async function pollJson(path, intervalMs, handleResponse) {
  const overdueId = setTimeout(() => setConnected(false), OVERDUE_FRACTION * DEFAULT_TIMEOUT_MS);
  try {
    const signal = AbortSignal.timeout(DEFAULT_TIMEOUT_MS);
    const clearOverdue = () => clearTimeout(overdueId);
    const response = await fetchJson(buildApiUrl(path), { signal }, clearOverdue);
    setConnected(true);
    handleResponse(response);
  } catch (error) {
    if (!(error instanceof ApiError) || error.status) throw error;
    setConnected(false);
  } finally {
    setTimeout(() => pollJson(path, intervalMs, handleResponse), intervalMs);
  }
}

export const postJson = (path, values = {}) => postBody(buildApiUrl(path), JSON.stringify(values));

export async function uploadFile(path, file, query) {
  if (file.size > MAX_UPLOAD_BYTES) {
    throw new ApiError({
      error: `${file.name} is larger than the limit of ${MAX_UPLOAD_BYTES / 1e6} MB`,
    });
  }
  return postBody(buildApiUrl(path, query), file);
}

const postBody = (url, body) =>
  fetchJson(url, { method: "POST", headers: { "X-Waldo": "1" }, body });

async function fetchJson(url, options = {}, onResponse = () => {}) {
  const response = await fetch(url, { signal: abortController.signal, ...options })
    .catch(() => {
      const caveat = options.method === "POST" ? ", so this may not have taken effect" : "";
      throw new ApiError({ error: `Waldo is not responding${caveat}` });
    })
    .finally(onResponse);
  if (response.status === 401 && url !== buildApiUrl("login") && (await requestLogin())) {
    return fetchJson(url, { ...options, signal: abortController.signal });
  }
  const payload = await response
    .json()
    .catch(() => ({ error: `Waldo failed with HTTP status ${response.status}; see its log` }));
  if (!response.ok) throw new ApiError(payload, response.status);
  return payload;
}

/**
 * A request-response WebSocket with at most one request in flight. Updates requested meanwhile are
 * coalesced into one request. It reconnects automatically.
 */
export class RequestSocket {
  #socket;
  #updatePending = false;
  #busy = true;
  #lastRequest;
  #timeoutIds = [];

  /** `buildRequest()` is called at send time; `handleResponse(response, request)` may be async. */
  constructor(path, buildRequest, handleResponse, timeoutMs = DEFAULT_TIMEOUT_MS) {
    Object.assign(this, { path, buildRequest, handleResponse, timeoutMs });
    document.addEventListener("visibilitychange", () => this.#sendPendingRequest());
    this.#openSocket();
  }

  requestUpdate() {
    this.#updatePending = true;
    this.#sendPendingRequest();
  }

  #sendPendingRequest() {
    if (!this.#updatePending || this.#busy || document.hidden) return;
    this.#lastRequest = this.buildRequest();
    this.#updatePending = false;
    this.#busy = true;
    this.#socket.send(JSON.stringify(this.#lastRequest));
    // A power cut does not close the socket, and the last image must not appear to be live.
    const handleTimeout = () => {
      abortController.abort();
      abortController = new AbortController();
      this.#handleDisconnect();
    };
    this.#timeoutIds = [
      setTimeout(() => setConnected(false), OVERDUE_FRACTION * this.timeoutMs),
      setTimeout(handleTimeout, this.timeoutMs),
    ];
  }

  #openSocket() {
    const socket = (this.#socket = new WebSocket(`ws://${location.host}/api/${this.path}`));
    socket.onopen = () => this.#handleIdle();
    socket.onclose = () => this.#handleDisconnect();
    socket.onmessage = async ({ data }) => {
      this.#timeoutIds.forEach(clearTimeout);
      setConnected(true);
      try {
        await this.handleResponse(JSON.parse(data), this.#lastRequest);
      } finally {
        if (socket.onmessage) this.#handleIdle();
      }
    };
  }

  #handleIdle() {
    this.#busy = false;
    this.#sendPendingRequest();
  }

  #handleDisconnect() {
    this.#timeoutIds.forEach(clearTimeout);
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
    this.#busy = true;
    this.#updatePending ||= this.#lastRequest !== undefined;
    setConnected(false);
    setTimeout(() => this.#openSocket(), RECONNECT_DELAY_MS);
  }
}
