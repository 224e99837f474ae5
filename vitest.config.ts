import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/global-setup.ts",
    setupFiles: "test/support/setup.ts",
    // Closed loopback ports: a test that forgets its simulator fails instead of reaching a cloud.
    env: {
      GCE_METADATA_HOST: "127.0.0.1:1",
      CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE: "http://127.0.0.1:1/compute/v1/",
      GCE_CCM_SPOTINST_ENDPOINT: "http://127.0.0.1:1",
      // Several control planes share the cores, and a second thread in each would only spin.
      GOMAXPROCS: "1",
      // No test leaves loopback, and reading a system's certificates takes each of 500 commands 50 ms.
      NODE_EXTRA_CA_CERTS: "",
    },
    // End-to-end files mostly wait, so more of them than cores can run at once.
    maxWorkers: 4,
    // Loading the sandbox anew for each file would take a tenth of the run.
    isolate: false,
    maxConcurrency: 20,
    testTimeout: 90_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 30_000, interval: 100 } },
  },
});
