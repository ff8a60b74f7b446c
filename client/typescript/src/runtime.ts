// What differs between runtimes. Only Node and its likes have timers that can be unreferenced, or an exit.

interface Process {
  once?: (event: "beforeExit", listener: () => void) => unknown;
}

interface Closable {
  close(): Promise<void>;
}

const open = new Set<Closable>();
let isListening = false;

export function sleep(milliseconds: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** A sleep that does not keep the process alive. */
export function idle(milliseconds: number): Promise<void> {
  return new Promise((resolve) => (setTimeout(resolve, milliseconds) as { unref?: () => unknown }).unref?.());
}

/** Run it once the callers that have just been answered have gone on, and no later than need be. */
export function afterCallers(work: () => void): void {
  ((globalThis as { setImmediate?: (work: () => void) => unknown }).setImmediate ?? setTimeout)(work);
}

/** In Cloudflare's Workers, what one request has begun ends with it, so no other may wait for that. */
export function sharesPromises(): boolean {
  return (globalThis as { navigator?: { userAgent?: string } }).navigator?.userAgent !== "Cloudflare-Workers";
}

/** Close it when the process runs out of work. Call what this gives once it is closed. */
export function closeAtExit(closable: Closable): () => void {
  open.add(closable);
  if (!isListening) {
    isListening = true;
    (globalThis as { process?: Process }).process?.once?.("beforeExit", () => {
      isListening = false;
      for (const each of open) void each.close();
    });
  }
  return () => open.delete(closable);
}
