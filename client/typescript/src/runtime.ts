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
