// A Chat Completions server for the benchmarks. It listens on loopback, and prints its port.
//
//   node server.mjs REPLIES_FILE LATENCY_MS
//
// REPLIES_FILE is a JSON object from each question to its reply. A model named `tools-N` first calls
// the request's first tool N times. `GET /stats` gives the counters, and `/stats?reset` clears them.
//
// The server shares its cores with the program that is measured, so it encodes each reply only once.

import { readFileSync } from "node:fs";
import { createServer } from "node:http";

const [repliesFile, latency] = process.argv.slice(2);
const latencyMs = Number(latency);
const BYTES_PER_TOKEN = 4;

const replies = new Map();
for (const [question, content] of Object.entries(JSON.parse(readFileSync(repliesFile, "utf8")))) {
  replies.set(question, encode({ role: "assistant", content }, question));
}
const stats = { requests: 0, peakInFlight: 0 };
let inFlight = 0;

/** An assistant's message as a whole response body and as a stream of events. */
function encode(message, prompt) {
  const sent = Math.ceil(prompt.length / BYTES_PER_TOKEN);
  const written = Math.ceil(JSON.stringify(message).length / BYTES_PER_TOKEN);
  const usage = { prompt_tokens: sent, completion_tokens: written, total_tokens: sent + written };
  const choice = { index: 0, finish_reason: message.tool_calls ? "tool_calls" : "stop" };
  const shared = { id: "chatcmpl-bench", created: 0, model: "bench", usage };
  const whole = { ...shared, object: "chat.completion", choices: [{ ...choice, message }] };
  const chunk = { ...shared, object: "chat.completion.chunk", choices: [{ ...choice, delta: message }] };
  return {
    whole: JSON.stringify(whole),
    events: `data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`,
  };
}

function replyTo({ model, messages, tools }) {
  const { content } = messages.find((message) => message.role === "user");
  const prompt = typeof content === "string" ? content : content.map((part) => part.text).join("");
  if (model.startsWith("tools-")) {
    const made = messages.filter((message) => message.role === "tool").length;
    if (made < Number(model.slice("tools-".length))) {
      return encode(toolCall(tools[0].function, made), prompt);
    }
  }
  if (replies.has(prompt)) return replies.get(prompt);
  // Some peers put the question inside a prompt of their own.
  for (const [question, reply] of replies) {
    if (prompt.includes(question)) return reply;
  }
  throw new Error("the prompt holds no known question");
}

/** Asks a shell tool to run the command that `baselines.rs` spawns. */
function toolCall({ name, parameters }, number) {
  const [parameter] = Object.keys(parameters.properties);
  const call = { name, arguments: JSON.stringify({ [parameter]: "echo hi" }) };
  const toolCalls = [{ index: 0, id: `call_${number}`, type: "function", function: call }];
  return { role: "assistant", content: null, tool_calls: toolCalls };
}

function send(response, status, body, type = "application/json") {
  response.writeHead(status, { "content-type": type, "content-length": Buffer.byteLength(body) });
  response.end(body);
}

function complete(body, response) {
  inFlight -= 1;
  try {
    const request = JSON.parse(body);
    const reply = replyTo(request);
    if (request.stream) send(response, 200, reply.events, "text/event-stream");
    else send(response, 200, reply.whole);
  } catch (error) {
    send(response, 400, JSON.stringify({ error: { message: error.message } }));
  }
}

const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
  if (request.url.startsWith("/stats")) {
    send(response, 200, JSON.stringify(stats));
    if (request.url.endsWith("?reset")) Object.assign(stats, { requests: 0, peakInFlight: 0 });
    return;
  }
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    inFlight += 1;
    stats.requests += 1;
    stats.peakInFlight = Math.max(stats.peakInFlight, inFlight);
    const body = Buffer.concat(chunks).toString();
    if (latencyMs) setTimeout(complete, latencyMs, body, response);
    else complete(body, response);
  });
});
server.listen({ host: "127.0.0.1", port: 0, backlog: 8192 }, () => console.log(server.address().port));
