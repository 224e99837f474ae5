/** An argument that is wrong in itself. Nothing was changed. */
export class InvalidInputError extends Error {
  override readonly name = "InvalidInputError";
}
