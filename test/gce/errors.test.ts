import fc from "fast-check";
import { expect, test } from "vitest";
import { errorOfReply } from "../../src/gce/errors.ts";

const VM = "projects/shop/zones/us-central1-a/instances/web";

test.each([
  [VM, "notFound", "notFound"],
  [VM.replace("shop", "123456"), "notFound", "notFound"],
  [VM.replace("shop", "other"), "notFound", "unresolved"],
  [VM.replace("-a", "-b"), "notFound", "unresolved"],
  [`${VM}-2`, "notFound", "unresolved"],
  ["projects/shop", "notFound", "unresolved"],
  ["projects/shop/zones/us-central1-a", "notFound", "unresolved"],
  [VM, "forbidden", "unresolved"],
])("a 404 that names %s with reason %s is %s", (named, reason, kind) => {
  const error = { message: `The resource '${named}' was not found`, errors: [{ reason }] };
  expect(errorOfReply(VM, 404, JSON.stringify({ error })).kind).toBe(kind);
});

test("no arbitrary body proves absence or reaches the terminal raw", () => {
  const shaped = fc.record({ error: fc.record({ message: fc.jsonValue(), errors: fc.jsonValue() }) });
  const body = fc.oneof(
    fc.string({ unit: "binary" }),
    fc.json(),
    shaped.map((value) => JSON.stringify(value)),
  );
  fc.assert(
    fc.property(body, (text) => {
      const { kind, message } = errorOfReply(VM, 404, text);
      expect(kind).toBe("unresolved");
      expect(message).not.toMatch(/\p{Cc}/u);
    }),
  );
});
