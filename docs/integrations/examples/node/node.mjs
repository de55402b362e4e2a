// A node that takes orders for the role `counting`. Put your agent in `work`.
//   npm install && eval "$(reknit env --agent)" && node node.mjs
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { jetstream } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";

// `order.briefing` holds the lessons for a prompt. `signal` aborts once nobody is waiting for the result.
async function work(order, signal) {
  if (typeof order.payload !== "string") throw new TypeError("the task must be text");
  await sleep(10, null, { signal });
  return { result: order.payload.trim().split(/\s+/).length, input_tokens: 0, output_tokens: 0, cost: 0 };
}

const { NATS_SERVERS = "127.0.0.1:4222", NATS_USER, NATS_PASSWORD, NATS_TOKEN, REKNIT_NODE } = process.env;
const id = REKNIT_NODE ?? `${hostname()}-counter`;
const token = id.replace(/[^\w-]/gu, (it) => Buffer.from(it).toString("hex").toUpperCase().replace(/../g, "=$&"));
const bus = await connect({
  servers: NATS_SERVERS.split(","),
  ...(NATS_TOKEN ? { token: NATS_TOKEN } : { user: NATS_USER, pass: NATS_PASSWORD }),
  maxReconnectAttempts: -1,
});

const instance = randomUUID();
const attempts = new Map(); // an order is repeated until we reply, so this is what runs it once
const running = new Set();
const keyOf = ({ orderId, attempt }) => `${orderId}/${attempt}`;

async function perform(order, signal) {
  const outcome = await work(order, signal).then(
    (answer) => ({ status: "completed", ...answer }),
    (error) => ({ status: "failed", error: String(error?.stack ?? error) }),
  );
  const body = JSON.stringify({ orderId: order.orderId, attempt: order.attempt, role: order.role, ...outcome });
  const msgID = randomUUID(); // the same on each try, so that the report counts once
  while (!signal.aborted) {
    try {
      return await jetstream(bus).publish(`reknit.report.${token}`, body, { msgID });
    } catch (error) {
      console.error(`The report on ${order.orderId} is not stored yet: ${error.message}`);
      await sleep(1000);
    }
  }
}

function take(message) {
  const order = message.json();
  if (order.instance && order.instance !== instance) return; // it is for another process with our id
  message.respond("{}");
  if (attempts.has(keyOf(order))) return;
  const recall = new AbortController();
  attempts.set(keyOf(order), recall);
  const forget = () => (recall.abort(), attempts.delete(keyOf(order)));
  setTimeout(forget, Math.min(order.seconds * 1000, 2 ** 31 - 1)).unref();
  const task = perform(order, recall.signal).finally(() => running.delete(task));
  running.add(task);
}

const on = (subject, handle) =>
  bus.subscribe(subject, { callback: (error, message) => (error ? console.error(error) : handle(message)) });
const orders = on(`reknit.order.${token}`, take);
on(`reknit.recall.${token}`, (message) => attempts.get(keyOf(message.json()))?.abort());

const beat = (more) =>
  bus.publish(`reknit.heartbeat.${token}`, JSON.stringify({ roles: ["counting"], capacity: 4, instance, ...more }));
const pulse = setInterval(beat, 5000);
beat();
await bus.flush();
console.log(`reknit ready: node ${id}`);

await new Promise((stop) => ["SIGINT", "SIGTERM"].forEach((name) => process.once(name, stop)));
clearInterval(pulse);
orders.unsubscribe();
await Promise.race([Promise.all(running), sleep(5000)]);
beat({ leaving: true }); // the dispatcher gives whatever is left to another node
await Promise.race([bus.drain(), sleep(1000)]);
process.exit();
