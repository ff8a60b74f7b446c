/** A gRPC code, as Connect spells it. */
export type Code =
  | "invalid_argument"
  | "not_found"
  | "already_exists"
  | "failed_precondition"
  | "unauthenticated"
  | "permission_denied"
  | "resource_exhausted"
  | "unimplemented"
  | "data_loss"
  | "unavailable"
  | "deadline_exceeded"
  | "internal";

/**
 * Any failure of a call. After "unavailable" or "deadline_exceeded" it may have taken effect, as it has if the message
 * says to upgrade this SDK. Any other code is the server's refusal of the last attempt, or the SDK's own.
 */
export class StopruleError extends Error {
  override readonly name = "StopruleError";

  /** A program may load both the ES module and the CommonJS build, and each has a class of its own. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof Error && value.name === "StopruleError";
  }

  constructor(
    readonly code: Code,
    message: string,
    /** The field at fault, for "invalid_argument". */
    readonly field?: string,
    /** The server's `ErrorInfo.reason`, which tells "CONFLICT" from "ALREADY_EXISTS". */
    readonly reason?: string,
  ) {
    super(message);
  }
}

export function invalid(field: string, problem: string): StopruleError {
  return new StopruleError("invalid_argument", `${field}: ${problem}`, field);
}

export function hasCode(error: unknown, ...codes: Code[]): error is StopruleError {
  return error instanceof StopruleError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  return error.cause ? `${error.message}: ${messageOf(error.cause)}` : error.message;
}
