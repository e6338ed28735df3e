// Builds elements. Strings only ever become text nodes, so no name in a log can become markup.

export type Child = Node | string | undefined | false;

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const created = document.createElement(tag);
  if (className) created.className = className;
  created.append(...children.filter((child) => child !== undefined && child !== false));
  return created;
}

export function byId<Found extends HTMLElement = HTMLElement>(id: string): Found {
  return document.getElementById(id) as Found;
}

/** Sets the custom properties that the style sheet draws with. */
export function styled<Styled extends HTMLElement>(
  target: Styled,
  properties: { color?: string; filled?: string; pattern?: string },
): Styled {
  for (const [name, value] of Object.entries(properties)) target.style.setProperty(`--${name}`, value);
  return target;
}

/**
 * Replaces only the nodes that differ, so that the focus, a selection or a scroll position outlives an update. An element
 * that stays keeps its listeners, so what they act on must show in its attributes.
 */
export function fill(parent: Node, children: readonly Node[]): void {
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
  for (const [index, child] of children.entries()) {
    const existing = parent.childNodes[index];
    if (!existing) parent.appendChild(child);
    else if (existing.cloneNode().isEqualNode(child.cloneNode())) fill(existing, Array.from(child.childNodes));
    else existing.replaceWith(child);
  }
}

export const themeColor = (name: string): string =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

const SERIES_COLORS = 8;

export const seriesColor = (index: number): string => themeColor(`series-${index % SERIES_COLORS}`);
