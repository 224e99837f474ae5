import type { ServiceDefinition } from "@grpc/grpc-js";
import protobuf from "protobufjs";
import protoText from "./externalgrpc.proto";

const PACKAGE = "clusterautoscaler.cloudprovider.v1.externalgrpc";
const root = protobuf.parse(protoText, { keepCase: true }).root.resolveAll() as protobuf.Root;

export const CLOUD_PROVIDER: ServiceDefinition = Object.fromEntries(
  root.lookupService(`${PACKAGE}.CloudProvider`).methodsArray.map(({ name, requestType, responseType }) => [
    name,
    {
      path: `/${PACKAGE}.CloudProvider/${name}`,
      requestStream: false,
      responseStream: false,
      requestSerialize: encoder(requestType),
      requestDeserialize: decoder(requestType),
      responseSerialize: encoder(responseType),
      responseDeserialize: decoder(responseType),
    },
  ]),
);

/** Plain protobuf, without the API server's envelope. */
export const encodeNode: (node: object) => Buffer = encoder("Node");

function encoder(name: string): (value: object) => Buffer {
  const type = root.lookupType(`${PACKAGE}.${name}`);
  return (value) => type.encode(type.fromObject(value)).finish() as Buffer;
}

/** An absent message field becomes null, and any other its zero value. */
function decoder(name: string): (bytes: Buffer) => object {
  const type = root.lookupType(`${PACKAGE}.${name}`);
  return (bytes) => type.toObject(type.decode(bytes), { longs: Number, defaults: true });
}
