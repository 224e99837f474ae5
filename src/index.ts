export { ConfigError } from "./config/errors.ts";
export { type ConnectOptions, createInstances } from "./connect.ts";
export { ComputeError, type ComputeErrorKind, type ComputeFault } from "./gce/errors.ts";
export { MetadataError } from "./gce/metadata.ts";
export * from "./instances/instances.ts";
export type { Logger } from "./runtime/runtime.ts";
