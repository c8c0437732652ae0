// Streams from the server that outlast an outage.

const retryAfter = 1000;

/**
 * Listens until the signal aborts. It lets go while the tab is hidden, so every stream must start with all that there is.
 * @template Message
 * @param {string} path
 * @param {{onMessage: (message: Message) => void, onLost?: () => void, signal?: AbortSignal}} to
 */
export function listen(path, { onMessage, onLost, signal }) {
  const url = new URL(path, location.href);
  url.protocol = "ws:";
  let connection = new AbortController();
  let timer = 0;

  function close() {
    clearTimeout(timer);
    connection.abort();
  }

  function open() {
    close();
    if (document.hidden) return;
    connection = new AbortController();
    const options = { signal: connection.signal };
    const socket = new WebSocket(url);
    socket.addEventListener("message", (event) => onMessage(JSON.parse(event.data)), options);
    socket.addEventListener("close", retry, options);
    options.signal.onabort = () => {
      // The browser reports an error for a socket that is closed before it is open.
      if (socket.readyState === WebSocket.CONNECTING) socket.onopen = () => socket.close();
      else socket.close();
    };
  }

  function retry() {
    timer = setTimeout(open, retryAfter);
    onLost?.();
  }

  document.addEventListener("visibilitychange", open, { signal });
  signal?.addEventListener("abort", close);
  open();
}
