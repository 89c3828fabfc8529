// The queue of files, the status line and the buttons.

const byId = (id) => document.getElementById(id);
const token = () => byId("token").value.trim();
const FORMAT_NAMES = { txt: "Text", pdf: "Searchable PDF", md: "Markdown", hocr: "hOCR", csv: "CSV", jsonl: "JSON Lines" };
const CANCELED = "canceled";
const SIGNED = 409;
// The files on show, in order. Each gains `ms` once it has ended, and `error` if that was early.
let jobs = [];
let sending = null; // an AbortController, while files are being sent

function say(text, isFault = false) {
  Object.assign(byId("status"), { textContent: text, className: isFault ? "fault" : "" });
}

function button(text, onclick) {
  return element("button", { type: "button", onclick }, text);
}

// What went wrong with a file, or "".
function faultOf({ error, records, count }) {
  const failed = records.filter((record) => record.error).map((record) => record.page);
  const faults = failed.length ? [`page${failed.length > 1 ? "s" : ""} ${failed.join(", ")} failed`] : [];
  if (error) faults.push(records.length ? `stopped after ${records.length} of ${count} pages: ${error}` : error);
  return faults.join("; ");
}

function summary() {
  const answered = jobs.filter((job) => !job.error);
  const ms = answered.reduce((sum, job) => sum + job.ms, 0);
  const time = ms < 10000 ? `${Math.round(ms)} ms` : `${Math.round(ms / 1000)} s`;
  const faulty = jobs.filter(faultOf);
  if (jobs.length === 1) {
    const [job] = jobs;
    if (job.error) return `${job.file.name}: ${faultOf(job)}`;
    const pages = job.count > 1 ? `${job.count} pages ` : "";
    return [`${job.file.name}: ${pages}done in ${time}`, ...faulty.map(faultOf)].join("; ");
  }
  const namesByFault = new Map();
  for (const job of faulty) {
    namesByFault.set(faultOf(job), [...(namesByFault.get(faultOf(job)) ?? []), job.file.name]);
  }
  const faults = [...namesByFault].map(([fault, names]) => `${names.join(", ")}: ${fault}`);
  return [`${answered.length} of ${jobs.length} files done in ${time}`, ...faults].join(". ");
}

function showProgress(job) {
  const which = jobs.length > 1 ? ` (file ${jobs.indexOf(job) + 1} of ${jobs.length})` : "";
  const pages = job.count > 1 ? `: ${job.records.length} of ${job.count} pages done` : "…";
  say(`Reading ${job.file.name}${which}${pages}`);
  if (job.count) byId("progress").value = job.records.length / job.count;
  else byId("progress").removeAttribute("value");
}

function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Off the loopback and without HTTPS, browsers have only the older way.
  const put = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", put, { once: true });
  if (!document.execCommand("copy")) throw new Error("the browser does not allow copying");
}

async function download(job, format, dropSignature = false) {
  const { file, count } = job;
  const records = [...job.records];
  const hasTable = (record) => record.cells || record.blocks?.some((block) => block.type === "table");
  if (format === "csv" && !records.some(hasTable)) return "No tables were found.";
  const blob = await exported(file, records, format, token(), dropSignature);
  // The name of a partial result says so.
  const part = records.length < count ? `-pages-${records[0].page}-${records.at(-1).page}` : "";
  const name = `${file.name.replace(/\.[^.]*$/, "")}${part}${format === "pdf" ? "-ocr" : ""}.${format}`;
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
  return `Downloaded ${name}.`;
}

// A file's name, with buttons that work on the pages that have arrived.
function toolbar(job) {
  const note = element("p", { className: "note", role: "status" });
  const action = (label, act) =>
    button(label, async ({ target }) => {
      target.disabled = true;
      note.replaceChildren("Working…");
      try {
        note.replaceChildren(await act());
      } catch (error) {
        const isSigned = error.status === SIGNED;
        const cause = isSigned ? "This PDF is signed, and adding text would void the signature. " : error.message;
        note.replaceChildren(element("span", { className: "fault" }, cause));
        if (isSigned) note.append(action("Download without it", () => download(job, "pdf", true)));
      }
      target.disabled = false;
    });
  const copyText = async () => {
    const texts = job.records.map((record) => record.text ?? record.latex).filter(Boolean);
    await copy(texts.join("\n\n"));
    return job.count > 1 ? `Copied the text of ${texts.length} of ${job.count} pages.` : "Copied.";
  };
  const formats = document.body.dataset.formats.split(" ");
  const downloads = formats.map((name) => action(FORMAT_NAMES[name] ?? name, () => download(job, name)));
  const hasText = formats.includes("txt") || "latex" in job.records[0];
  return element(
    "header",
    {},
    element("h2", {}, job.file.name),
    element("div", { className: "actions" }, hasText ? action("Copy text", copyText) : "",
      element("span", {}, "Download"), ...downloads),
    note,
  );
}

async function send(job) {
  const start = performance.now();
  const { signal } = sending;
  showProgress(job);
  try {
    await predict(job.file, token(), signal, (record, count) => {
      const { drawing, ...kept } = record;
      job.count = count;
      if (job.records.push(kept) === 1) job.place.append(toolbar(job));
      job.place.append(section(record));
      showProgress(job);
    });
  } catch (error) {
    job.error = signal.aborted ? CANCELED : error.message;
  }
  job.ms = performance.now() - start;
}

// One file at a time, so that a large drop does not fill the server's queue.
async function sendWaiting() {
  if (sending) return;
  sending = new AbortController();
  document.body.classList.add("busy");
  for (let job; (job = jobs.find((each) => each.ms === undefined)); ) await send(job);
  sending = null;
  document.body.classList.remove("busy");
  say(summary(), jobs.some(faultOf));
}

// New files replace finished ones, and wait behind any that are being read.
function add(files) {
  if (!files.length) return;
  if (!sending) {
    jobs = [];
    byId("results").replaceChildren();
  }
  for (const file of files) {
    jobs.push({ file, records: [], place: byId("results").appendChild(element("article", {})) });
  }
  sendWaiting();
}

byId("cancel").addEventListener("click", () => sending?.abort());
byId("file").addEventListener("change", ({ target }) => {
  add(target.files);
  target.value = ""; // so that the same file can be chosen again
});
byId("token").addEventListener("change", () => {
  const refused = jobs.filter((job) => [NEEDS_TOKEN, WRONG_TOKEN].includes(job.error));
  for (const job of refused) job.error = job.ms = undefined;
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
