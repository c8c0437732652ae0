// Starts a sandbox, puts a file in, runs a command and takes a file out, over NATS alone.
// docs/subjects.md describes every message.
//
//   eval "$(cellactor env)"
//   npm install
//   node sandbox.mjs alpine:3

import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { posix } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { connect, nkeyAuthenticator } from "@nats-io/transport-node";
import { createTar, parseTar } from "nanotar";

/** @typedef {{kind: string, data: Buffer}} Frame */
/** @typedef {{code: number, stdout: Buffer, stderr: Buffer}} Result */

const maxData = 256 * 1024;
const { NATS_URL = "", NATS_NKEY = "", NATS_CA } = process.env;
const nats = await connect({
  servers: NATS_URL.split(","),
  authenticator: nkeyAuthenticator(Buffer.from(readFileSync(NATS_NKEY, "utf8").trim())),
  tls: NATS_CA ? { caFile: NATS_CA } : null,
});
const pod = { namespace: "default", name: `sandbox-${randomUUID().slice(0, 8)}` };

/**
 * Sends a request, and throws a refusal.
 * @param {string} subject
 * @param {object | Uint8Array} body
 */
async function ask(subject, body) {
  const answer = await nats.request(subject, body instanceof Uint8Array ? body : JSON.stringify(body), { timeout: 35_000 });
  const refusal = answer.headers?.get("Nats-Service-Error");
  if (refusal) throw new Error(refusal);
  return Buffer.from(answer.data);
}

/** @param {string} image */
async function start(image) {
  await ask("cell.cmd.pod.create", {
    apiVersion: "v1",
    kind: "Pod",
    // The lease has the pod deleted if this program dies.
    metadata: { ...pod, annotations: { "cellactor/lease": "40s" } },
    spec: {
      restartPolicy: "Never",
      terminationGracePeriodSeconds: 0,
      containers: [{ name: "main", image, command: ["sleep", "86400"] }],
    },
  });
  setInterval(() => ask("cell.query.pod.renew", pod).catch(console.error), 3000).unref();
  for (;;) {
    const { status } = JSON.parse(String(await ask("cell.query.pod.get", pod)));
    const waiting = status.containerStatuses[0].state.waiting;
    if (status.phase === "Running") return;
    if (status.phase === "Failed" || /Image/.test(waiting?.reason)) {
      throw new Error(`the sandbox did not start: ${status.message ?? waiting?.message}`);
    }
    await sleep(100);
  }
}

/**
 * Each frame is a letter, four bytes of length, and the data.
 * @param {Buffer} body
 * @returns {Generator<Frame>}
 */
function* framesOf(body) {
  while (body.length > 0) {
    const end = 5 + body.readUInt32BE(1);
    yield { kind: String.fromCharCode(body[0]), data: body.subarray(5, end) };
    body = body.subarray(end);
  }
}

/**
 * Runs one session to its end: a command or a copy.
 * @param {object} spec
 * @param {Uint8Array} [input]
 * @returns {Promise<Result>}
 */
async function runSession(spec, input) {
  const subject = `cell.exec.${pod.namespace}.${pod.name}`;
  const { session } = JSON.parse(String(await ask(`${subject}.open`, { container: "main", stdin: Boolean(input), ...spec })));

  /** @type {(head: object, data?: Uint8Array) => Promise<Frame[]>} */
  const io = async (head, data = new Uint8Array()) => {
    const request = Buffer.concat([Buffer.from(JSON.stringify({ session, stream: 1, ...head }) + "\n"), data]);
    const frames = [...framesOf(await ask(`${subject}.io`, request))];
    return frames[0]?.kind === "a" ? io(head, data) : frames;
  };
  /** @param {Uint8Array} all */
  const write = async (all) => {
    let seq = 1;
    for (let at = 0; at < all.length; at += maxData) await io({ op: "write", seq: seq++ }, all.subarray(at, at + maxData));
    await io({ op: "close-write", seq });
  };
  const read = async () => {
    /** @type {Record<string, Buffer[]>} */
    const printed = { o: [], e: [] };
    for (let seq = 1; ; seq++) {
      for (const { kind, data } of await io({ op: "read", seq })) {
        if (kind === "!") throw new Error(String(data));
        if (kind === "t") throw new Error("the command ran past its timeout");
        if (kind === "x") return { code: Number(String(data)), stdout: Buffer.concat(printed.o), stderr: Buffer.concat(printed.e) };
        printed[kind]?.push(data);
      }
    }
  };

  try {
    await io({ op: "start" });
    const [result] = await Promise.all([read(), input && write(input)]);
    return result;
  } finally {
    await io({ op: "close" });
  }
}

/** @type {(path: string, data: string) => Promise<Result>} */
const put = (path, data) => runSession({ kind: "copy-in", path }, createTar([{ name: posix.basename(path), data }]));

/** @type {(...command: string[]) => Promise<Result>} */
const exec = (...command) => runSession({ kind: "exec", command, timeoutSeconds: 60 });

/** @param {string} path */
async function take(path) {
  const { stdout } = await runSession({ kind: "copy-out", path });
  // The parser needs an array of its own, which a Buffer may not have.
  return parseTar(new Uint8Array(stdout))[0].text;
}

try {
  await start(process.argv[2] ?? "alpine:3");
  await put("/tmp/words", "pear\napple\nfig\n");
  const { code, stderr } = await exec("sh", "-c", "sort /tmp/words > /tmp/sorted");
  if (code !== 0) throw new Error(`sort exited with ${code}: ${stderr}`);
  process.stdout.write(await take("/tmp/sorted"));
} finally {
  await ask("cell.cmd.pod.delete", pod).catch(console.error);
  await nats.close();
}
