// Thousands of waits hang on one signal. `addEventListener` scans its listeners on each call, and
// `AbortSignal.any` leaks on Node 20, so each signal gets one listener and a set.
const callbacks = new WeakMap<AbortSignal, Set<() => void>>();

/** Calls `callback` when the signal aborts. Returns the function that cancels this. */
export function onAbort(signal: AbortSignal, callback: () => void): () => void {
  if (signal.aborted) {
    callback();
    return () => {};
  }
  const waiting = callbacks.get(signal) ?? listen(signal);
  waiting.add(callback);
  return () => void waiting.delete(callback);
}

function listen(signal: AbortSignal): Set<() => void> {
  const waiting = new Set<() => void>();
  callbacks.set(signal, waiting);
  signal.addEventListener("abort", () => waiting.forEach((callback) => callback()), { once: true });
  return waiting;
}

/** For callers that gave no signal. */
export const NEVER_ABORTED: AbortSignal = new AbortController().signal;

export function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => onAbort(signal, resolve));
}

/** Stops waiting on abort. The work itself goes on: use it only for work that others share. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const release = onAbort(signal, () => reject(signal.reason));
    work.then(resolve, reject).finally(release);
  });
}

export class DeadlineError extends Error {
  constructor(timeoutMs: number) {
    super(`no answer within ${Math.round(timeoutMs)} ms`);
  }
}

/** Runs `work` with a signal that aborts with the parent, or with a DeadlineError. */
export async function withDeadline<T>(
  timeoutMs: number,
  parent: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  parent.throwIfAborted();
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(new DeadlineError(timeoutMs)), timeoutMs);
  const release = onAbort(parent, () => controller.abort(parent.reason));
  try {
    return await work(controller.signal);
  } finally {
    clearTimeout(timer);
    release();
  }
}

/** Runs `work` with a signal that aborts with the parent, and when the work ends: nothing that it started outlives it. */
export async function withScope<T>(parent: AbortSignal, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const release = onAbort(parent, () => controller.abort(parent.reason));
  try {
    return await work(controller.signal);
  } finally {
    release();
    controller.abort();
  }
}
