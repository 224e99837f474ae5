import fc from "fast-check";
import { expect, test } from "vitest";
import { familyRouteName, isRouteNameOf, routeName } from "../../../src/controllers/routes/names.ts";
import { isResourceName } from "../../../src/gce/names.ts";

const UID = "0f8fad5b-d9cb-469f-a165-70867728950e";
const cluster = fc.stringMatching(/^[a-z][-a-z0-9]{0,40}$/, { size: "max" });
const namesOf = (name: string, uid: string) => [
  routeName(name, uid),
  familyRouteName(name, uid, 4),
  familyRouteName(name, uid, 6),
];

test("the first name is upstream's: 26 characters of the cluster's name, then the UID", () => {
  expect(routeName("blue", UID)).toBe(`blue-${UID}`);
  expect(routeName("abcdefghijklmnopqrstuvwxyz-more", UID)).toBe(`abcdefghijklmnopqrstuvwxyz-${UID}`);
});

test.each(["blue-vpn", `blue-2-${UID}`, `blue-${UID}-copy`, `green-${UID}`, "blue-"])("%s is not blue's", (name) => {
  expect(isRouteNameOf("blue", name)).toBe(false);
});

test("a Node's names are valid, distinct and recognised", () => {
  fc.assert(
    fc.property(cluster, fc.uuid(), (name, uid) => {
      const recognised = namesOf(name, uid).filter((each) => isResourceName(each) && isRouteNameOf(name, each));
      expect(new Set(recognised).size).toBe(3);
    }),
  );
});

test("no cluster claims the routes of one whose name extends its own, or the reverse", () => {
  const short = fc.stringMatching(/^[a-z][-a-z0-9]{0,12}$/);
  fc.assert(
    fc.property(short, fc.stringMatching(/^[-a-f0-9]{0,10}$/), fc.uuid(), (name, suffix, uid) => {
      const longer = `${name}-${suffix}`;
      expect(namesOf(longer, uid).filter((each) => isRouteNameOf(name, each))).toEqual([]);
      expect(namesOf(name, uid).filter((each) => isRouteNameOf(longer, each))).toEqual([]);
    }),
  );
});
