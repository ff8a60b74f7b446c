// Telling the server's failures from those of a gateway on the way to it.

import { type Code, StopruleError } from "./errors.js";

const QUOTED_CHARACTERS = 200;

interface Detail {
  type?: string;
  debug?: { domain?: string; reason?: string; fieldViolations?: { field?: string }[] };
}

/**
 * The error for a reply that is no success. Only one with the server's `ErrorInfo` keeps its code.
 *
 * A gateway's code says nothing of the experiment, nor of whether the call counted, so any other reply is an outage.
 * Connect's own client would take the code of any JSON body for the server's.
 */
export function failureOf(status: number, body: Uint8Array): StopruleError {
  const text = new TextDecoder().decode(body);
  try {
    const { code, message, details } = JSON.parse(text) as { code: Code; message: string; details: Detail[] };
    const detail = (name: string) => details.find(({ type }) => type === `google.rpc.${name}`)?.debug;
    const info = detail("ErrorInfo");
    if (info?.domain === "stoprule") {
      return new StopruleError(code, message, detail("BadRequest")?.fieldViolations?.[0]?.field, info.reason);
    }
  } catch {
    // It does not have the form of the server's.
  }
  const quoted = JSON.stringify(text.slice(0, QUOTED_CHARACTERS));
  const problem = `the answer was HTTP ${status}, and not from \`stoprule serve --http-api\`: ${quoted}`;
  return new StopruleError("unavailable", problem);
}
