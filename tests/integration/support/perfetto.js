// Loads a trace into Perfetto's trace processor and prints the value of one SQL expression:
//
//     node perfetto.js UI_FOLDER TRACE.json EXPRESSION
//
// UI_FOLDER is a release of Perfetto's UI, which holds the processor as a WebAssembly worker. It
// speaks the messages of protos/perfetto/trace_processor/trace_processor.proto.

const fs = require("fs");
const path = require("path");
const vm = require("vm");

const [folder, trace, expression] = process.argv.slice(2);
const [APPEND_TRACE_DATA, FINALIZE_TRACE_DATA, QUERY_STREAMING] = [1, 2, 3];

const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >>> 7)]);
const field = (number, bytes) =>
  Buffer.concat([Buffer.from([...varint((number << 3) | 2), ...varint(bytes.length)]), bytes]);
const request = (method, argument = Buffer.alloc(0)) =>
  field(1, Buffer.concat([Buffer.from([2 << 3, method]), argument]));

// What the bundle expects of a browser's worker.
class XMLHttpRequest {
  open(_, name) {
    this.response = fs.readFileSync(path.join(folder, name));
  }
  send() {}
}
const browser = { console, performance, crypto, setTimeout, TextDecoder, Uint8Array };
const worker = { ...browser, XMLHttpRequest, WorkerGlobalScope: {}, location: { href: "" } };
worker.self = worker;
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

setImmediate(() => {
  const replies = [];
  const port = { postMessage: (reply) => replies.push(Buffer.from(reply)) };
  worker.onmessage({ data: port });
  // The marks let the value be cut from the reply without decoding that.
  const query = `select char(1, 2, 3) || (${expression}) || char(1, 2, 3)`;
  port.onmessage({ data: request(APPEND_TRACE_DATA, field(101, fs.readFileSync(trace))) });
  port.onmessage({ data: request(FINALIZE_TRACE_DATA) });
  port.onmessage({ data: request(QUERY_STREAMING, field(103, field(1, Buffer.from(query)))) });
  const reply = Buffer.concat(replies).toString();
  console.log(reply.split("\x01\x02\x03")[1] ?? reply);
});
