"use strict";
// Whatever a model or a file says reaches the page only as text nodes.

const byId = (id) => document.getElementById(id);
const MOST_SHOWN = 100000; // characters of a record
const NEEDS_TOKEN = "type the server's token above";
const WRONG_TOKEN = "the token is wrong; correct it above";
// The files on show, in order. Each gains `records` and `ms`, or `error`, once it is answered.
let jobs = [];
let isSending = false;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(text, isFault = false) {
  Object.assign(byId("status"), { textContent: text, className: isFault ? "fault" : "" });
}

function list(rows, firstClass = "score") {
  const cell = (text, column) => element("td", { dir: "auto", className: column ? "" : firstClass }, text);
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
    return list(Object.entries(record.outputs).map(([name, x]) => [name, `[${shapeOf(x)}]`]), "");
  }
  if (record.areas) return list(record.areas.map((area) => [percent(area.share), area.label]));
  if (record.vector) return `${record.vector.length} features`;
  if ("latex" in record) return record.latex;
  if ("share" in record) return `${percent(record.share)} is anomalous`;
  if ("foreground" in record) return `${percent(record.foreground)} is foreground`;
  const many = record.classes ?? record.objects ?? record.lines ?? record.keypoints;
  if (!many && !("score" in record)) return "";
  return list((many ?? [record]).map((found) => [found.score.toFixed(3), named(found)]));
}

function section(record, name) {
  const { drawing, mask, picture, ...rest } = record;
  const parts = [];
  const page = record.page && `${name ? ", page" : "Page"} ${record.page}`;
  if (name || page) parts.push(element("h2", {}, name || "", page || ""));
  const fault = record.error ?? record.warning;
  if (fault) parts.push(element("p", { className: "fault" }, fault));
  if (drawing) parts.push(element("img", { src: drawing, alt: "The image, with the result drawn" }));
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

// Gives the file's records, or throws an error whose message is for the user.
async function predict(file, token) {
  const failWith = (message) => () => {
    throw new Error(message);
  };
  // Left to fetch, these two would look like a network failure.
  if (/[^ -~]/.test(token)) throw new Error(WRONG_TOKEN);
  const body = await file.arrayBuffer().catch(failWith("the file cannot be read; is it a folder?"));
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(document.body.dataset.target, { method: "POST", body, headers })
    .catch(failWith("the server cannot be reached; check that it is still running"));
  if (response.status === 401) throw new Error(token ? WRONG_TOKEN : NEEDS_TOKEN);
  const isJson = response.headers.get("Content-Type") === "application/json";
  if (!isJson) throw new Error(`the server answered with status ${response.status}`);
  const answer = parse(await response.text().catch(failWith("the server's answer was cut off")));
  if (!response.ok) throw new Error(answer.error);
  return [answer].flat();
}

// What went wrong with a file, or "".
function faultOf({ error, records }) {
  if (error) return error;
  const failed = records.filter((record) => record.error).map((record) => record.page);
  return failed.length ? `page${failed.length > 1 ? "s" : ""} ${failed.join(", ")} failed` : "";
}

function summary() {
  const faulty = jobs.filter(faultOf);
  const answered = jobs.filter((job) => job.records);
  const ms = Math.round(answered.reduce((sum, job) => sum + job.ms, 0));
  if (jobs.length === 1) {
    const [job] = jobs;
    if (job.error) return `${job.file.name}: ${job.error}`;
    return [`${job.file.name}, ${ms} ms`, ...faulty.map(faultOf)].join("; ");
  }
  const namesByFault = new Map();
  for (const job of faulty) {
    namesByFault.set(faultOf(job), [...(namesByFault.get(faultOf(job)) ?? []), job.file.name]);
  }
  const faults = [...namesByFault].map(([fault, names]) => `${names.join(", ")}: ${fault}`);
  return [`${answered.length} of ${jobs.length} files, ${ms} ms`, ...faults].join(". ");
}

function show() {
  const isOneOfMany = jobs.length > 1;
  for (const job of jobs.filter((each) => each.records)) {
    if (job.isNamed === isOneOfMany) continue;
    job.isNamed = isOneOfMany;
    const sections = job.records.map((record) => section(record, isOneOfMany && job.file.name));
    job.place.replaceChildren(...sections);
  }
}

// One file at a time, so that a large drop does not fill the server's queue.
async function sendWaiting() {
  if (isSending) return;
  isSending = true;
  for (let job; (job = jobs.find((each) => !each.records && !each.error)); ) {
    const progress = jobs.length > 1 ? ` (${jobs.indexOf(job) + 1} of ${jobs.length})` : "";
    say(`Reading ${job.file.name}${progress}…`);
    const start = performance.now();
    try {
      job.records = await predict(job.file, byId("token").value.trim());
      job.ms = performance.now() - start;
      show();
    } catch (error) {
      job.error = error.message;
    }
  }
  isSending = false;
  say(summary(), jobs.some(faultOf));
}

// New files replace finished ones, and wait behind any that are being read.
function add(files) {
  if (!files.length) return;
  if (!isSending) {
    jobs = [];
    byId("results").replaceChildren();
  }
  for (const file of files) {
    jobs.push({ file, place: byId("results").appendChild(element("div", {})) });
  }
  sendWaiting();
}

byId("file").addEventListener("change", ({ target }) => {
  add(target.files);
  target.value = ""; // so that the same file can be chosen again
});
byId("token").addEventListener("change", () => {
  const refused = jobs.filter((job) => [NEEDS_TOKEN, WRONG_TOKEN].includes(job.error));
  for (const job of refused) job.error = null;
  if (refused.length) sendWaiting();
});
document.addEventListener("paste", (event) => add(event.clipboardData.files));
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") add(event.dataTransfer.files);
  });
}
