// Making and finding elements. Text gets into the page only through here, and only as text.

const unprintable = /[^\P{Cc}\t]|[\p{Bidi_Control}\u2028\u2029]/gu;

/**
 * Spells out what could hide or reorder text, such as a terminal's escape codes.
 * @param {string} text
 */
export function printable(text) {
  return text.replace(unprintable, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`;
  });
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.map((child) => (typeof child === "string" ? printable(child) : child)));
  return element;
}

/**
 * Leaves the same text alone, so that it stays selected and is not read out again.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  const shown = printable(text);
  if (element.textContent !== shown) element.textContent = shown;
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function find(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return element;
}

/** @param {string} id */
export const byId = (id) => find(id, HTMLElement);

/** Gives a function that says whether its arguments differ from those of its last call. */
export function changes() {
  /** @type {unknown[] | undefined} */
  let last;
  return (/** @type {unknown[]} */ ...now) => {
    const differ = last?.length !== now.length || now.some((value, i) => value !== last?.[i]);
    last = now;
    return differ;
  };
}
