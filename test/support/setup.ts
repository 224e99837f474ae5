import fc from "fast-check";
import { afterAll, vi } from "vitest";

fc.configureGlobal({ seed: Number(process.env.SEED ?? 20270102) });

// The next file runs in the same process.
afterAll(() => void vi.useRealTimers().unstubAllEnvs().resetConfig());
