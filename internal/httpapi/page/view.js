// Building blocks. Text only ever becomes text nodes, never markup.

export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => (n == null ? "unknown" : Math.abs(n) < 1e4 ? Math.round(n).toLocaleString("en") : compact.format(n));

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, Math.abs(n))) / 10));
  return `${(n / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds, otherwise = "unknown") {
  if (seconds == null) return otherwise;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Number((seconds / size).toFixed(seconds / size < 10 ? 1 : 0))} ${unit}`;
}

export const states = ["halted", "blocked", "retrying", "waiting", "paused", "promoted", "fenced", "starting", "running"];
export const tone = (state) => (state === "running" ? "good" : states.indexOf(state) < 3 ? "bad" : "warn");
export const badge = (text, kind = tone(text)) => el("span", `badge ${kind}`, text);

const pageRows = 25;

// Table shows a page of rows. A column is {title, value, show, kind}, and sorts by its value.
export class Table {
  constructor(id, columns, empty, sortBy = 0, descending = false) {
    Object.assign(this, { columns, empty, sortBy, descending, rows: [], limit: pageRows });
    this.heads = columns.map((column, i) => {
      const button = el("button", "", column.title);
      button.onclick = () => {
        this.descending = this.sortBy === i ? !this.descending : Boolean(column.kind?.includes("number"));
        this.sortBy = i;
        this.show(this.rows);
      };
      return el("th", column.kind, button);
    });
    this.body = el("tbody");
    this.frame = el("div", "scroll", el("table", "", el("thead", "", el("tr", "", ...this.heads)), this.body));
    this.note = el("p", "quiet");
    this.more = el("button", "more");
    this.more.onclick = () => {
      this.limit *= 4;
      this.show(this.rows);
    };
    document.getElementById(id).append(this.frame, this.note, this.more);
  }

  show(rows) {
    const key = (row) => this.columns[this.sortBy].value(row) ?? Infinity; // unknown is worst
    this.rows = rows;
    const sorted = rows.toSorted((a, b) => (key(a) < key(b) ? -1 : key(a) > key(b) ? 1 : 0) * (this.descending ? -1 : 1));
    const focused = this.body.contains(document.activeElement) && document.activeElement.textContent;
    this.body.replaceChildren(...sorted.slice(0, this.limit).map((row) =>
      el("tr", "", ...this.columns.map((c) => el("td", c.kind, c.show ? c.show(c.value(row), row) : c.value(row) ?? "")))));
    if (focused) [...this.body.querySelectorAll("button")].find((b) => b.textContent === focused)?.focus({ preventScroll: true });
    this.heads.forEach((head, i) => (head.ariaSort = i !== this.sortBy ? null : this.descending ? "descending" : "ascending"));
    this.frame.hidden = rows.length === 0;
    this.note.textContent = rows.length ? "" : this.empty;
    this.more.hidden = rows.length <= this.limit;
    this.more.textContent = `Show more (${this.limit} of ${count(rows.length)})`;
  }
}

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// chart draws a line for each link. An unknown value leaves a gap, and an outage is shaded.
export function chart(id, histories, field, format) {
  const host = document.getElementById(id), width = host.clientWidth, left = 52, top = 12, bottom = 130;
  const points = histories.flatMap((h) => h.points ?? []);
  if (points.length < 2) return host.replaceChildren(el("p", "quiet", "Collecting the first samples."));
  const first = Math.min(...points.map((p) => p.time)), last = Math.max(first + 1, ...points.map((p) => p.time));
  const peak = Math.max(1, ...points.map((p) => p[field] ?? 0)), step = 10 ** Math.floor(Math.log10(peak)), most = Math.ceil(peak / step) * step;
  const x = (time) => left + ((time - first) / (last - first)) * (width - left - 4), y = (value) => bottom - (value / most) * (bottom - top);
  const svg = shape("svg", { role: "img", "aria-label": `Up to ${format(peak)}` });
  for (const value of [0, most / 2, most]) {
    svg.append(shape("line", { x1: left, x2: width, y1: y(value), y2: y(value) }), shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, format(value)));
  }
  svg.append(shape("text", { x: left, y: 146 }, `${duration((last - first) / 1000)} ago`), shape("text", { x: width, y: 146, "text-anchor": "end" }, "now"));
  const legend = el("p", "legend");
  histories.forEach((h, i) => {
    const outages = (h.points ?? []).map((p, at, all) => (p.outage ? `M${x(p.time).toFixed(1)} ${top}H${x(all[at + 1]?.time ?? last).toFixed(1)}V${bottom}H${x(p.time).toFixed(1)}Z` : "")).join("");
    const line = (h.points ?? []).map((p, at, all) => (p[field] == null ? "" : `${all[at - 1]?.[field] == null ? "M" : "L"}${x(p.time).toFixed(1)} ${y(p[field]).toFixed(1)}`));
    svg.append(shape("path", { class: `s${i % 4}`, d: line.join("") }));
    if (outages) svg.append(shape("path", { class: "outage", d: outages }));
    legend.append(el("span", `s${i % 4}`, `${h.source} → ${h.target}: ${format(h.points?.at(-1)?.[field])}`));
  });
  host.replaceChildren(svg, legend);
}
