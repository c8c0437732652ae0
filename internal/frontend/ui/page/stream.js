// Server-sent events that outlast an outage.

const retryAfter = 1000;

/**
 * Listens until the signal aborts. It lets go while the tab is hidden, since a browser has
 * only six connections to a server, so every stream must start with all that there is.
 * @template Message
 * @param {string} url
 * @param {{onMessage: (message: Message) => void, onLost?: () => void, signal?: AbortSignal}} to
 */
export function listen(url, { onMessage, onLost, signal }) {
  /** @type {EventSource | undefined} */
  let source;
  let timer = 0;

  function close() {
    clearTimeout(timer);
    source?.close();
  }

  function open() {
    close();
    if (document.hidden) return;
    source = new EventSource(url);
    source.onmessage = (event) => onMessage(JSON.parse(event.data));
    source.onerror = () => {
      close();
      timer = setTimeout(open, retryAfter);
      onLost?.();
    };
  }

  document.addEventListener("visibilitychange", open, { signal });
  signal?.addEventListener("abort", close);
  open();
}
