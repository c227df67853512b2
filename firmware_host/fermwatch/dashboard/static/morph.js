// Changes the page in place, so that the focus, a selection and a half-made click all survive.
const BROWSERS_OWN = ["aria-disabled", "tabindex"]; // attributes that safeguards.js sets

const identity = (node) => node.dataset?.key ?? node.dataset?.do ?? node.nodeName;

// Gives the node that now stands for `next`, if any.
function morph(old, next) {
  if (next.dataset?.same) return old;
  if (old?.nodeName !== next.nodeName) return next;
  if (old.isEqualNode(next)) return old;
  if (old.nodeType === Node.TEXT_NODE) return Object.assign(old, { data: next.data });
  for (const name of old.getAttributeNames()) {
    if (!next.hasAttribute(name) && !BROWSERS_OWN.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, next);
  return old;
}

export function morphChildren(parent, wanted) {
  const alike = new Map([...parent.childNodes].map((node) => [identity(node), []]));
  for (const node of parent.childNodes) alike.get(identity(node)).push(node);
  const nodes = [...wanted.childNodes].map((next) => morph(alike.get(identity(next))?.shift(), next));
  const kept = new Set(nodes.filter(Boolean));
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let following = parent.firstChild;
  for (const node of kept) {
    if (node === following) following = node.nextSibling;
    else parent.insertBefore(node, following);
  }
}
