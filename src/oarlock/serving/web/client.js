// Requests to the server. The message of each error that these throw is for the user.

const NEEDS_TOKEN = "type the server's token above";
const WRONG_TOKEN = "the token is wrong; correct it above";
const CUT_OFF = "the server's answer was cut off";

const failWith = (message) => () => {
  throw new Error(message);
};

// Arrays may hold NaN and Infinity, which a browser's JSON lacks. They are shown as text.
function parse(text) {
  const quoted = (word) => (word.startsWith('"') ? word : `"${word}"`);
  try {
    return JSON.parse(text);
  } catch {
    return JSON.parse(text.replace(/"(?:[^"\\]|\\.)*"|NaN|-?Infinity/g, quoted));
  }
}

// `body` holds `file`.
async function post(url, body, file, token, signal) {
  // Left to fetch, these two would look like a network failure.
  if (/[^ -~]/.test(token)) throw new Error(WRONG_TOKEN);
  await file.slice(0, 1).arrayBuffer().catch(failWith("the file cannot be read; is it a folder, or has it changed?"));
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(url, { method: "POST", body, headers, signal })
    .catch(failWith("the server cannot be reached; check that it is still running"));
  if (response.ok) return response;
  const { status } = response;
  if (status === 401) throw new Error(token ? WRONG_TOKEN : NEEDS_TOKEN);
  const answer = await response.json().catch(() => null);
  throw Object.assign(new Error(answer?.error ?? `the server answered with status ${status}`), { status });
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let held = ""; ; ) {
    const { value, done } = await reader.read().catch(failWith(CUT_OFF));
    if (done) return;
    const lines = value.split("\n");
    lines[0] = held + lines[0];
    held = lines.pop();
    yield* lines;
  }
}

// Calls `onRecord` with each page's record, and the number of pages, as the record arrives.
async function predict(file, token, signal, onRecord) {
  const response = await post(document.body.dataset.target, file, file, token, signal);
  const count = Number(response.headers.get("Oarlock-Pages"));
  let arrived = 0;
  for await (const line of linesOf(response)) {
    signal.throwIfAborted();
    const record = parse(line);
    if (!("input" in record)) throw new Error(record.error);
    arrived += 1;
    onRecord({ ...record, input: file.name }, count);
  }
  if (!arrived || arrived < count) throw new Error(CUT_OFF);
}

// The file in a format, made from its records with no second run of the models.
async function exported(file, records, format, token, dropSignature) {
  const lines = records.map((record) => `${JSON.stringify(record)}\n`);
  if (format === "jsonl") return new Blob(lines);
  const form = new FormData();
  form.append("file", format === "txt" ? new Blob([]) : file, file.name);
  form.append("records", new Blob(lines), "records.jsonl");
  const query = new URLSearchParams({ format, drop_signature: dropSignature });
  const response = await post(`export?${query}`, form, file, token);
  return response.blob().catch(failWith(CUT_OFF));
}
