const REDACTED = "[redacted]";
const SECRET_FIELD =
  /user_?data|script|password|secret|token|credential|private_?key|pem_?key|raw_?key|encrypted_?key|api_?key|access_?key/i;
/** The word "description" contains "script", so SECRET_FIELD would match it. */
const HARMLESS_FIELD = /^description$/;

/** A copy without user data, scripts and metadata values, where credentials usually live. */
export function redacted(value: unknown, inMetadata = false, inList = false): unknown {
  if (Array.isArray(value)) return value.map((item) => redacted(item, inMetadata, true));
  if (typeof value !== "object" || value === null) return inMetadata ? REDACTED : value;
  const entries = Object.entries(value).map(([key, field]) => {
    // Metadata is a list of { key, value }, or a map, in which "key" is a name like any other.
    if (inMetadata && inList && key === "key") return [key, field];
    const secret = SECRET_FIELD.test(key) && !HARMLESS_FIELD.test(key) && field !== null;
    return [key, secret ? REDACTED : redacted(field, inMetadata || key === "metadata")];
  });
  return Object.fromEntries(entries);
}
