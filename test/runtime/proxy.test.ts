import { expect, onTestFinished, test, vi } from "vitest";
import { NEVER_ABORTED } from "../../src/runtime/abort.ts";
import { HttpClient } from "../../src/runtime/http.ts";
import { proxyFor } from "../../src/runtime/proxy.ts";
import { serve } from "../gce/rig.ts";

const PROXY = "http://127.0.0.1:3128/";

test.each([
  ["10.96.0.0/12", ["10.96.0.1", "10.111.255.255:6443", "[::ffff:10.96.0.1]"], ["10.112.0.1", "[fd00::1]", "a.test"]],
  ["10.96.7.7/12", ["10.96.0.1"], ["10.95.0.1"]],
  ["FD00:10::/64", ["[fd00:10::1]:6443"], ["[fd00:11::1]", "10.96.0.1"]],
  ["0.0.0.0/0", ["10.0.0.1"], ["[fd00::1]", "a.test"]],
  ["10.0.0.1:443,10.0.0.2", ["10.0.0.1", "10.0.0.2:6443"], ["10.0.0.1:6443", "10.0.0.20"]],
  ["fd00:0::1,[fd00::2]:6443,[fd00::3]", ["[fd00::1]", "[fd00::2]:6443", "[fd00::3]"], ["[fd00::2]"]],
  ["Corp.test", ["corp.test", "api.CORP.test:6443"], ["notcorp.test"]],
  [".a.test,*.b.test:6443", ["x.a.test", "x.b.test:6443"], ["a.test", "b.test:6443", "x.b.test"]],
  ["bücher.test", ["bücher.test"], ["bucher.test"]],
  [" a.test , 10.96.0.0/12 b.test,,", ["a.test", "10.96.0.1", "b.test"], ["c.test"]],
  ["a.test, *", ["b.test", "10.0.0.1"], []],
  ["10.0.0.0/33,:443,0.1,.,/", [], ["10.0.0.1", "a.test"]],
  ["", ["localhost", "127.0.0.2", "[::1]"], ["10.0.0.1"]],
])("NO_PROXY=%s exempts %j and not %j", (list, direct, proxied) => {
  for (const env of [
    { HTTPS_PROXY: PROXY, NO_PROXY: list },
    { HTTPS_PROXY: "", https_proxy: PROXY, NO_PROXY: "", no_proxy: list },
  ]) {
    const exempt = [...direct, ...proxied].filter((host) => proxyFor(new URL(`https://${host}`), env) === undefined);
    expect(exempt).toEqual(direct);
  }
});

test.each([
  ["https", { HTTPS_PROXY: "127.0.0.1:3128" }, PROXY],
  ["https", { HTTPS_PROXY: PROXY, https_proxy: "127.0.0.1:1", NO_PROXY: "b.test", no_proxy: "*" }, PROXY],
  ["https", { HTTP_PROXY: PROXY }, undefined],
  ["http", { HTTP_PROXY: PROXY }, PROXY],
  ["http", { HTTPS_PROXY: PROXY }, undefined],
])("%s under %j goes through %s", (scheme, env, proxy) => {
  expect(proxyFor(new URL(`${scheme}://a.test`), env)).toBe(proxy);
});

test("a proxy that is not a URL is refused without showing its password", () => {
  const choose = () => proxyFor(new URL("https://a.test"), { HTTPS_PROXY: "http://me:hush@:x" });
  expect(choose).toThrow(/^HTTPS_PROXY is not/);
  expect(choose).not.toThrow(/hush/);
});

test("a host that is not exempt is asked of the proxy", async () => {
  const { server, url } = await serve((_, response) => response.end());
  const asked: unknown[] = [];
  server.on("connect", (request, socket) => {
    asked.push(request.url);
    socket.end("HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n");
  });
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("HTTPS_PROXY", url).stubEnv("NO_PROXY", "10.96.0.0/12");
  const client = new HttpClient("https://api.invalid:6443");
  await expect(client.send({ method: "GET", path: "/", headers: {} }, 30_000, NEVER_ABORTED)).rejects.toThrow(/403/);
  expect(asked).toEqual(["api.invalid:6443"]);
});
