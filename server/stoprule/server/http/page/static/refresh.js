// Swaps in a fresh <main> every few seconds. Unlike a reload, that keeps the reader's place.
const MILLISECONDS = 3000;
const TIMEOUT_MILLISECONDS = 20000;
const main = document.querySelector("main");
const stale = document.getElementById("stale");
let updated = new Date();

function isInUse() {
  return !getSelection().isCollapsed || document.activeElement.matches("input");
}

// The section being read stays put, even if a warning above it comes or goes.
function swapIn(fresh) {
  const focused = document.activeElement.href;
  const reading = [...main.querySelectorAll("section[id]")].find((each) => each.getBoundingClientRect().bottom > 0);
  const before = reading?.getBoundingClientRect().top;
  main.replaceChildren(...fresh.childNodes);
  const successor = reading && document.getElementById(reading.id);
  if (successor && scrollY) scrollBy(0, successor.getBoundingClientRect().top - before);
  [...main.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const address = location.origin + location.pathname + location.search;
  const reply = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) });
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
  // While the store is away, old figures are better than none.
  if (!fresh || reply.status === 503) throw new Error(reply.statusText);
  if (isInUse()) return;
  if (!fresh.isEqualNode(main)) swapIn(fresh);
  updated = new Date();
}

async function tick() {
  try {
    if (!document.hidden) await refresh();
    stale.hidden = true;
  } catch {
    stale.textContent = `Not updated since ${updated.toLocaleTimeString()}`;
    stale.hidden = false;
  }
  setTimeout(tick, MILLISECONDS);
}

setTimeout(tick, MILLISECONDS);
