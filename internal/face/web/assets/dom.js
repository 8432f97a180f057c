// Builds elements. Strings among the children become text, never markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export const html = (name, attributes = {}, ...children) => build(document.createElement(name), attributes, children);

export const svg = (name, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

// prose cuts a message at its `commands`, and begins it with a capital.
export function prose(message) {
  const parts = message.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).split("`");
  return parts.length % 2 ? parts.map((part, i) => (i % 2 ? html("code", {}, part) : part)) : [parts.join("`")];
}

// say puts a message into an element, or hides it. The same one is not said twice, or a screen reader would repeat it.
export function say(element, message) {
  element.hidden = !message;
  if (element.said !== message) element.replaceChildren(...prose((element.said = message) ?? ""));
}

// on handles an event for whatever matches a selector, now or later.
export function on(root, type, selector, handle) {
  root.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(event, target);
  });
}

// focusFirst gives the focus to the first of some elements that can be seen, even if it is no control.
export function focusFirst(...elements) {
  const heir = elements.find((element) => element?.offsetHeight);
  if (heir && !heir.matches("a[href], button, input, select, [tabindex]")) {
    heir.tabIndex = -1;
    heir.addEventListener("blur", () => heir.removeAttribute("tabindex"), { once: true });
  }
  heir?.focus({ preventScroll: true });
}

// keepingFocus makes a change. If that removes what has the focus, the nearest thing that is left gets it.
export function keepingFocus(change) {
  const near = [];
  for (let at = document.activeElement; at; at = at.parentElement) near.push(at, at.nextElementSibling, at.previousElementSibling);
  change();
  if (!near[0]?.isConnected) focusFirst(...near);
}

const setByScripts = ["tabindex", "aria-busy", "open"];
const keyOf = (node) => `${node.nodeName} ${node.id || node.dataset?.key || ""}`;

// morph makes an element like another by changing only what differs, so that focus, scrolling and
// selected text survive. Children are matched by id or data-key, else in order. Scripts own what has data-keep.
export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !setByScripts.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }

  const spare = Map.groupBy(old.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
  for (const left of [...spare.values()].flat()) left.remove();
  let next = old.firstChild;
  for (const [match, child] of pairs) {
    // Moving an element would take its focus, so text gives way to it.
    while (match?.nodeType === Node.ELEMENT_NODE && next !== match && next.nodeType === Node.TEXT_NODE) {
      next = next.nextSibling;
      next.previousSibling.remove();
    }
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match ?? child, next);
    if (match) morph(match, child);
  }
}
