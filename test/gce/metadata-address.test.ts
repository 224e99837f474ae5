import { Gaxios } from "gaxios";
import { expect, test } from "vitest";
import { addressFallback } from "../../src/gce/metadata-address.ts";
import { serve } from "./rig.ts";

const CLOSED = "http://127.0.0.1:1";
const answering = async (name: string) =>
  new URL((await serve((request, response) => response.end(`${name} ${request.url}`))).url).origin;

function clientOf(usual: string, other: string) {
  const client = new Gaxios({ noProxy: [/./], responseType: "text" });
  client.interceptors.request.add({ resolved: addressFallback(usual, other) });
  return async (origin: string) => (await client.request({ url: `${origin}/key?a=b` })).data;
}

test("the usual address is kept while it answers", async () => {
  const usual = await answering("usual");
  expect(await clientOf(usual, await answering("other"))(usual)).toBe("usual /key?a=b");
});

test("the other address is used when the usual one cannot be reached", async () => {
  expect(await clientOf(CLOSED, await answering("other"))(CLOSED)).toBe("other /key?a=b");
});

test("an address that the user chose is never replaced", async () => {
  const chosen = await answering("chosen");
  expect(await clientOf(CLOSED, await answering("other"))(chosen)).toBe("chosen /key?a=b");
});

test("when neither answers, the error names the usual address, and the next request chooses afresh", async () => {
  const { server, url } = await serve((_, response) => response.end("late"));
  const { origin, port } = new URL(url);
  await new Promise((resolve) => server.close(resolve));
  const read = clientOf(CLOSED, origin);
  await expect(read(CLOSED)).rejects.toThrow(CLOSED);
  await new Promise<void>((resolve) => server.listen(Number(port), "127.0.0.1", resolve));
  expect(await read(CLOSED)).toBe("late");
});
