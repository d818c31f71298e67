// DOM and history utilities for both pages. To prevent HTML injection, user text is inserted only as text nodes and attribute values.

export const getElement = (id) => document.getElementById(id);
export const content = JSON.parse(getElement("content").textContent);
export const isNarrow = () => matchMedia("(max-width: 900px)").matches;
export const formatNumber = (number) => number.toLocaleString("en");
export const getColour = (index) => content.colours[index % content.colours.length];

/** Create an element with DOM `properties`. Children that are null or false are skipped. */
export function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

export function createButton(properties, ...children) {
  return createElement("button", { type: "button", ...properties }, ...children);
}

/** Replace the children of `container`. If it held the focus, focus the button at the same index, or the last one. */
export function replaceChildren(container, children) {
  const focusedIndex = [...container.querySelectorAll("button")].indexOf(document.activeElement);
  container.replaceChildren(...children);
  if (focusedIndex < 0) return;
  const buttons = container.querySelectorAll("button");
  (buttons[Math.min(focusedIndex, buttons.length - 1)] ?? getElement("search")).focus({ preventScroll: true });
}

/**
 * Replace the children of `container`, whose buttons form one tab stop: a grid of `columnCount` columns, navigated by
 * the arrow keys. A button's `value` identifies it, so it keeps the focus when the order changes.
 */
export function replaceButtonGrid(container, children, columnCount = 1) {
  const focusedValue = container.contains(document.activeElement) ? document.activeElement.value : undefined;
  container.replaceChildren(...children);
  const buttons = [...container.querySelectorAll("button")];
  const setTabStop = (target) => {
    for (const button of buttons) button.tabIndex = button === target ? 0 : -1;
  };
  const current = buttons.find(({ value }) => value === focusedValue) ?? buttons.find(({ ariaPressed }) => ariaPressed === "true") ?? buttons[0];
  setTabStop(current);
  if (focusedValue !== undefined) current.focus({ preventScroll: true });
  container.onkeydown = (event) => {
    const index = buttons.indexOf(event.target);
    const targetIndex = { ArrowLeft: index - 1, ArrowRight: index + 1, ArrowUp: index - columnCount, ArrowDown: index + columnCount, Home: 0, End: buttons.length - 1 }[event.key];
    if (!buttons[targetIndex] || event.altKey || event.metaKey) return;
    event.preventDefault();
    setTabStop(buttons[targetIndex]);
    buttons[targetIndex].focus();
  };
}

/**
 * Keep the page's state in the URL fragment, and call `render(state)` when it changes. Return `{ getState, navigate }`.
 * The search box edits `state[searchKey]`: each query is one history entry, which ends at Enter or on blur.
 */
export function createRouter(searchKey, render, getSearchState = () => ({})) {
  const searchBox = getElement("search");
  const getState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const formatFragment = (state) => `#${new URLSearchParams(Object.entries(state).filter(([, value]) => (value ?? "") !== ""))}`;
  let isTyping = false;

  function renderLocation() {
    const state = getState();
    isTyping = false;
    searchBox.value = state[searchKey] ?? "";
    render(state);
  }

  function navigate(state) {
    const fragment = formatFragment(state);
    if (fragment !== (location.hash || "#")) history.pushState(null, "", fragment);
    renderLocation();
  }

  searchBox.addEventListener("input", () => {
    const state = { ...getSearchState(getState()), [searchKey]: searchBox.value };
    history[isTyping ? "replaceState" : "pushState"](null, "", formatFragment(state));
    isTyping = true;
    render(getState());
  });
  searchBox.addEventListener("change", () => {
    isTyping = false;
  });
  addEventListener("popstate", renderLocation);
  return { getState, navigate, renderLocation };
}
