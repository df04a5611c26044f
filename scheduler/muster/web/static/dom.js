// Names and messages come from tenants. They reach the page only as text nodes and attribute values,
// and reach a URL only through `link`.

const SVG = "http://www.w3.org/2000/svg";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value !== false && value != null) set(element, name, value === true ? "" : value);
  }
  for (const child of present(children)) element.append(child);
  return element;
}

// The content security policy refuses the attribute `style`, but not the property.
function set(element, name, value) {
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

const present = (children) => children.flat(Infinity).filter((child) => child !== false && child != null && child !== "");

export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

export function queryString(params) {
  const text = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

export const link = (path, params = {}) => `#/${path.map(encodeURIComponent).join("/")}${queryString(params)}`;

// Changes only what differs, so that focus, selected text and open sections outlive a refresh.
export function patch(parent, ...children) {
  reconcile(parent, h("div", null, children));
}

function reconcile(shown, wanted) {
  const olds = [...shown.childNodes], news = [...wanted.childNodes];
  news.forEach((next, index) => {
    const old = olds[index];
    if (!old) shown.append(next);
    else if (old.nodeName !== next.nodeName) old.replaceWith(next);
    else if (!old.isEqualNode(next)) update(old, next);
  });
  for (const old of olds.slice(news.length)) old.remove();
}

function update(old, next) {
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = next.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) set(old, name, value);
  }
  const value = next.value;
  reconcile(old, next);
  if (old.matches("select, input:not(:focus)")) old.value = value;
}
