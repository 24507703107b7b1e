// Builds elements and updates the document. No text is ever parsed as HTML.

/**
 * @param {string} tag a name and any classes, as in `p.note.small`
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
export function element(tag, attributes = {}, ...content) {
  const [name, ...classes] = tag.split(".");
  const isSvg = name === "svg" || name === "path";
  const made = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  if (classes.length) made.classList.add(...classes);
  for (const [attribute, value] of Object.entries(attributes)) {
    if (isPresent(value)) setAttribute(made, attribute, String(value));
  }
  append(made, content);
  return made;
}

/** @param {unknown} value */
function isPresent(value) {
  return value !== undefined && value !== null && value !== false;
}

/**
 * @param {Element} parent
 * @param {Content} content
 */
function append(parent, content) {
  if (Array.isArray(content)) content.forEach((part) => append(parent, part));
  else if (content instanceof Node) parent.append(content);
  else if (isPresent(content)) parent.append(String(content));
}

/**
 * @param {HTMLElement | SVGElement} target
 * @param {string} name
 * @param {string} value
 */
function setAttribute(target, name, value) {
  // The page's policy refuses the attribute `style`, and allows the property.
  if (name === "style") target.style.cssText = value;
  else target.setAttribute(name, value);
}

/**
 * Gives `parent` this content. It keeps the elements that it can, so focus, selection and scrolling survive an update.
 * The nodes of `content` are used up. An element with a `data-key` is only ever kept for one with the same key.
 * @param {Element} parent
 * @param {Content} content
 */
export function show(parent, content) {
  const focused = document.activeElement;
  patchChildren(parent, element("div", {}, content));
  // An element that has changed places loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/**
 * @param {Element} parent
 * @param {Element} model
 */
function patchChildren(parent, model) {
  /** @type {Map<string, ChildNode[]>} */
  const spares = new Map();
  for (const child of parent.childNodes) {
    const alike = spares.get(signature(child)) ?? [];
    alike.push(child);
    spares.set(signature(child), alike);
  }
  const children = [...model.childNodes].map((wanted) => {
    const spare = spares.get(signature(wanted))?.shift();
    if (spare) patch(spare, wanted);
    return spare ?? wanted;
  });
  for (const unused of [...spares.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

/** @param {Node} node */
function signature(node) {
  return `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;
}

/**
 * @param {Node} node
 * @param {Node} model
 */
function patch(node, model) {
  if ((node instanceof HTMLElement || node instanceof SVGElement) && model instanceof Element) {
    for (const name of node.getAttributeNames()) {
      if (!model.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of model.attributes) {
      if (node.getAttribute(name) !== value) setAttribute(node, name, value);
    }
    patchChildren(node, model);
  } else if (node.nodeValue !== model.nodeValue) {
    node.nodeValue = model.nodeValue;
  }
}
