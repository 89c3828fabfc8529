"use strict";
// A record as elements. Whatever a model or a file says reaches the page only as text nodes.

const MOST_SHOWN = 100000; // characters of a record's JSON

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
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

// Lines in order, with a grid in place of those that a table's cells hold.
function linesAndTables({ lines, blocks }) {
  const parts = [[]];
  for (const { cells, lines: numbers, text: whole } of blocks) {
    if (!cells?.length) {
      if (!numbers.length && whole) parts.at(-1).push(["", whole]);
      parts.at(-1).push(...numbers.map((number) => [lines[number].score.toFixed(3), lines[number].text]));
      continue;
    }
    const rows = Array.from({ length: cells.at(-1).row + 1 }, () => element("tr", {}));
    for (const { row, rowspan, colspan, text } of cells) {
      rows[row].append(element("td", { rowSpan: rowspan, colSpan: colspan, dir: "auto" }, text));
    }
    parts.push(element("table", { className: "grid" }, ...rows), []);
  }
  return element("div", {}, ...parts.map((part) => (Array.isArray(part) ? (part.length ? list(part) : "") : part)));
}

function shapeOf(value) {
  return Array.isArray(value) ? [value.length, ...shapeOf(value[0])] : [];
}

function findings(record) {
  const percent = (share) => `${(100 * share).toFixed(1)}%`;
  const named = (found, index) =>
    found.text ?? found.label ?? ("point" in found ? `point ${found.id}` : `line ${index + 1}`);
  if (record.html) {
    const caption = "text" in record ? "" : `${record.cells?.length} cells, with no text`;
    return element("div", {}, caption, grid(record.html));
  }
  if (record.blocks?.some((block) => block.cells?.length || block.finish_reason)) return linesAndTables(record);
  if (record.outputs) {
    return list(Object.entries(record.outputs).map(([name, x]) => [name, `[${shapeOf(x)}]`]), "");
  }
  if (record.areas) return list(record.areas.map((area) => [percent(area.share), area.label]));
  if (record.vector) return `${record.vector.length} features`;
  if ("latex" in record) return element("code", {}, record.latex);
  if (record.finish_reason) return list(record.text.split("\n").map((line) => [line]), "");
  if ("share" in record) return `${percent(record.share)} is anomalous`;
  if ("foreground" in record) return `${percent(record.foreground)} is foreground`;
  const many = record.classes ?? record.objects ?? record.lines ?? record.keypoints;
  if (!many && !("score" in record)) return record.picture ? "Before and after unwarping." : "";
  return list((many ?? [record]).map((found, index) => [found.score.toFixed(3), named(found, index)]));
}

function jsonOf(record) {
  const { drawing, mask, picture, ...rest } = record;
  const shown = element("pre", {});
  const details = element("details", {}, element("summary", {}, "JSON"), shown);
  details.ontoggle = () => {
    const json = JSON.stringify(rest);
    shown.textContent = json.length > MOST_SHOWN ? `${json.slice(0, MOST_SHOWN)}…` : json;
  };
  return details;
}

function section(record) {
  const parts = record.page ? [element("h3", {}, `Page ${record.page}`)] : [];
  const fault = record.error ?? record.warning;
  if (fault) parts.push(element("p", { className: "fault" }, fault));
  if (record.drawing) {
    parts.push(element("img", { src: record.drawing, alt: "The image, with the result drawn" }));
  }
  if (!record.error) parts.push(element("div", { className: "found", tabIndex: 0 }, findings(record)));
  return element("section", {}, ...parts, jsonOf(record));
}
