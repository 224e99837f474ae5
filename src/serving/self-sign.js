// A worker thread's program. It is JavaScript because Node.js 20 cannot start a worker from TypeScript.
import { parentPort, workerData } from "node:worker_threads";
import { generate } from "selfsigned";

parentPort.postMessage(await generate(...workerData));
