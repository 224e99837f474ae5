const DECIMAL: Readonly<Record<string, number>> = {
  n: 1e-9,
  u: 1e-6,
  m: 1e-3,
  "": 1,
  k: 1e3,
  M: 1e6,
  G: 1e9,
  T: 1e12,
  P: 1e15,
  E: 1e18,
};

/** A Kubernetes quantity that is not negative and fits 64 bits, in CPUs, bytes or pieces. */
export function parseQuantity(text = ""): number | undefined {
  const [, amount, binary, decimal = ""] =
    /^\+?((?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2}$)?)(?:([KMGTPE])i|([numkMGTPE]))?$/.exec(text) ?? [];
  if (amount === undefined) return undefined;
  const value = Number(amount) * (binary ? 1024 ** ("KMGTPE".indexOf(binary) + 1) : (DECIMAL[decimal] ?? 1));
  return value < 2 ** 63 ? value : undefined;
}

export function formatQuantity(value: number): string {
  const millis = Math.round((value % 1) * 1000);
  return millis % 1000 === 0 ? BigInt(Math.round(value)).toString() : `${Math.round(value * 1000)}m`;
}
