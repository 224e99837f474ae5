import { join } from "node:path";
import { type ChannelCredentials, Client, type ClientOptions, credentials } from "@grpc/grpc-js";
import protobuf from "protobufjs";

export const SERVICE = "clusterautoscaler.cloudprovider.v1.externalgrpc.CloudProvider";

const root = new protobuf.Root().loadSync(join(import.meta.dirname, "../src/groups/autoscaler/externalgrpc.proto"), {
  keepCase: true,
});
const service = root.lookupService(SERVICE).resolveAll() as protobuf.Service;

/** Calls an externalgrpc server on loopback. */
export class AutoscalerClient {
  /** The bytes of each method's last answer. */
  readonly lastAnswers = new Map<string, Buffer>();
  private readonly client: Client;

  constructor(port: number, security: ChannelCredentials = credentials.createInsecure(), options: ClientOptions = {}) {
    this.client = new Client(`127.0.0.1:${port}`, security, { "grpc.enable_http_proxy": 0, ...options });
  }

  call<T>(method: string, request: object = {}): Promise<T> {
    const { resolvedRequestType: input, resolvedResponseType: output } = service.methods[method] ?? {};
    if (!input || !output) throw new Error(`The protocol has no method ${method}.`);
    const encode = (value: object): Buffer => input.encode(value).finish() as Buffer;
    const decode = (bytes: Buffer): T => {
      this.lastAnswers.set(method, bytes);
      return output.decode(bytes) as T;
    };
    return new Promise((resolve, reject) => {
      this.client.makeUnaryRequest(`/${SERVICE}/${method}`, encode, decode, request, (error, answer) =>
        error ? reject(error) : resolve(answer as T),
      );
    });
  }

  close(): void {
    this.client.close();
  }
}
