import { quoted } from "../../config/messages.ts";
import { normalized, ServiceAnnotation } from "./annotations.ts";
import { gkeClassOf, type ServiceSettings } from "./services.ts";

export type Scheme = "external" | "internal";

export interface SchemeChoice {
  readonly scheme: Scheme;
  /** The annotations cannot be understood. */
  readonly problem?: string;
  /** The annotations may mean something other than `scheme`. */
  readonly ambiguity?: string;
}

const EXACT_SPELLING = /^([Ii]nternal|[Ee]xternal)$/;
const SET_THE_TYPE = `Set ${ServiceAnnotation.type} to Internal or External.`;

/**
 * Whether a Service's load balancer is internal or external. A wrong guess would put it on the internet or
 * take its IP, so anything short of an exact spelling leaves the `present` scheme as it is.
 */
export function chooseScheme(settings: ServiceSettings, present: Scheme | undefined): SchemeChoice {
  const { annotations } = settings;
  const gkeClass = gkeClassOf(settings);
  if (gkeClass) return { scheme: gkeClass.scheme };
  const unchanged = present ?? "external";
  const keys = [ServiceAnnotation.type, ServiceAnnotation.oldType].filter((key) => annotations[key] !== undefined);
  const key = keys.find((each) => normalized(annotations[each]) !== "");
  if (key === undefined) {
    const hint = keys[0] ? `${keys[0]} is empty.` : hintOfInternal(settings);
    return hint ? { scheme: unchanged, ambiguity: `${hint} ${SET_THE_TYPE}` } : { scheme: "external" };
  }

  const value = annotations[key] ?? "";
  const scheme = normalized(value);
  if (scheme !== "internal" && scheme !== "external") {
    return { scheme: unchanged, problem: `${key} cannot be ${quoted(value)}. Give Internal or External.` };
  }
  const exact = key === keys[0] && EXACT_SPELLING.test(value);
  if (present !== undefined && present !== scheme && !exact) {
    const ambiguity = `${key} is ${quoted(value)}, but only an exact spelling in the first type key changes the kind of a load balancer, and with it the IP. ${SET_THE_TYPE}`;
    return { scheme: present, ambiguity };
  }
  return { scheme };
}

/** A sign that a Service with no type was meant to be internal. */
function hintOfInternal({ annotations, misspeltKeys }: ServiceSettings): string | undefined {
  const misspelt = misspeltKeys.find(({ meant }) => meant !== ServiceAnnotation.sourceRanges);
  if (misspelt) return `Nothing reads the annotation ${quoted(misspelt.key)}; the key is ${misspelt.meant}.`;
  const { globalAccess, internalSubnet, share, alphaShare } = ServiceAnnotation;
  const option = [globalAccess, internalSubnet, share, alphaShare].find(
    (key) => !/^(|false)$/.test(normalized(annotations[key])),
  );
  return option && `${option} is for internal load balancers, but the Service has no type.`;
}
