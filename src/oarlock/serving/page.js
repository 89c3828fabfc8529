"use strict";
// Whatever a model or a file says reaches the page only as text nodes.

const byId = (id) => document.getElementById(id);
const MOST_SHOWN = 100000; // characters of a record
let latest = null; // the request whose answer is wanted
let lastFile = null;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(text, isFault = false) {
  Object.assign(byId("status"), { textContent: text, className: isFault ? "fault" : "" });
}

function list(rows) {
  const cell = (text) => element("td", { dir: "auto" }, text);
  const lines = rows.map((row) => element("tr", {}, ...row.map(cell)));
  return lines.length ? element("table", { className: "list" }, ...lines) : "Nothing found.";
}

// Keeps only the rows, the spans and the text of a table model's HTML.
function grid(html) {
  const rows = new DOMParser().parseFromString(html, "text/html").querySelectorAll("tr");
  const cell = ({ colSpan, rowSpan, textContent }) =>
    element("td", { colSpan, rowSpan, dir: "auto" }, textContent);
  const lines = [...rows].map((row) => element("tr", {}, ...[...row.cells].map(cell)));
  return element("table", { className: "grid" }, ...lines);
}

function shapeOf(value) {
  return Array.isArray(value) ? [value.length, ...shapeOf(value[0])] : [];
}

function findings(record) {
  const percent = (share) => `${(100 * share).toFixed(1)}%`;
  const named = (found) => found.text ?? found.label ?? ("point" in found ? `point ${found.id}` : "");
  if (record.html) return grid(record.html);
  if (record.outputs) {
    return list(Object.entries(record.outputs).map(([name, x]) => [name, `[${shapeOf(x)}]`]));
  }
  if (record.areas) return list(record.areas.map((area) => [percent(area.share), area.label]));
  if (record.vector) return `${record.vector.length} features`;
  if ("latex" in record) return record.latex;
  if ("share" in record) return `${percent(record.share)} is anomalous`;
  const many = record.classes ?? record.objects ?? record.lines ?? record.keypoints;
  if (!many && !("score" in record)) return "";
  return list((many ?? [record]).map((found) => [found.score.toFixed(3), named(found)]));
}

function section(record) {
  const { drawing, mask, picture, ...rest } = record;
  const parts = [];
  if (record.page) parts.push(element("h2", {}, `Page ${record.page}`));
  const fault = record.error ?? record.warning;
  if (fault) parts.push(element("p", { className: "fault" }, fault));
  if (drawing) parts.push(element("img", { src: drawing, alt: "The picture, with the result drawn" }));
  if (!record.error) parts.push(element("div", { className: "found" }, findings(record)));
  const json = JSON.stringify(rest);
  const shown = json.length > MOST_SHOWN ? `${json.slice(0, MOST_SHOWN)}…` : json;
  parts.push(element("details", {}, element("summary", {}, "JSON"), element("pre", {}, shown)));
  return element("section", {}, ...parts);
}

// Arrays may hold NaN and Infinity, which a browser's JSON lacks. They are shown as text.
function parse(text) {
  const quoted = (word) => (word.startsWith('"') ? word : `"${word}"`);
  try {
    return JSON.parse(text);
  } catch {
    return JSON.parse(text.replace(/"(?:[^"\\]|\\.)*"|NaN|-?Infinity/g, quoted));
  }
}

async function send(file) {
  if (!file) return;
  latest?.abort();
  const request = (latest = new AbortController());
  lastFile = file;
  byId("results").replaceChildren();
  say(`Reading ${file.name}…`);
  const token = byId("token").value.trim();
  const start = performance.now();
  try {
    const response = await fetch(document.body.dataset.target, {
      method: "POST",
      body: file,
      headers: token ? { Authorization: `Bearer ${token}` } : {},
      signal: request.signal,
    });
    const isJson = response.headers.get("Content-Type") === "application/json";
    if (!isJson) throw new Error(`the server answered with status ${response.status}`);
    const answer = parse(await response.text());
    if (response.status === 401) throw new Error("type the server's token above");
    if (!response.ok) throw new Error(answer.error);
    byId("results").replaceChildren(...[answer].flat().map(section));
    say(`${file.name}, ${Math.round(performance.now() - start)} ms`);
  } catch (error) {
    if (request === latest) say(`${file.name}: ${error.message}`, true);
  }
}

byId("file").addEventListener("change", ({ target }) => {
  send(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
});
byId("token").addEventListener("change", () => send(lastFile));
document.addEventListener("paste", (event) => send(event.clipboardData.files[0]));
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") send(event.dataTransfer.files[0]);
  });
}
