// Swaps in a fresh <main> every few seconds. Unlike a reload, that keeps the reader's place.
const MILLISECONDS = 3000;
const TIMEOUT_MILLISECONDS = 20000;
const main = document.querySelector("main");
const stale = document.getElementById("stale");
let updated = new Date();

function isInUse() {
  const typed = [...main.querySelectorAll("input")].some((input) => input.value !== input.defaultValue);
  return typed || !getSelection().isCollapsed || document.activeElement.matches("input");
}

function say(notice) {
  stale.textContent = notice;
  stale.hidden = !notice;
}

// The section being read stays put, even if a warning above it comes or goes.
function swapIn(fresh) {
  const controls = () => [...main.querySelectorAll("a, button, [tabindex]")];
  const [place, address] = [controls().indexOf(document.activeElement), document.activeElement.href];
  const reading = [...main.querySelectorAll("section[id]")].find((each) => each.getBoundingClientRect().bottom > 0);
  const before = reading?.getBoundingClientRect().top;
  main.replaceChildren(...fresh.childNodes);
  const successor = reading && document.getElementById(reading.id);
  if (successor && scrollY) scrollBy(0, successor.getBoundingClientRect().top - before);
  (address ? controls().find((control) => control.href === address) : controls()[place])?.focus({ preventScroll: true });
}

// Gives false once the login is no longer accepted. Asking again would bring up a login box every few seconds.
async function refresh() {
  const address = location.origin + location.pathname + location.search;
  const reply = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) });
  if ([401, 403].includes(reply.status)) return false;
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
  // While the store is away, old figures are better than none.
  if (!fresh || reply.status === 503) throw new Error(reply.statusText);
  if (isInUse()) return true;
  if (!fresh.isEqualNode(main)) swapIn(fresh);
  updated = new Date();
  return true;
}

async function tick() {
  const since = `Not updated since ${updated.toLocaleTimeString()}`;
  try {
    if (!document.hidden && !(await refresh())) {
      return say(`${since}, as your login is no longer accepted. Reload the page to sign in again.`);
    }
    say(isInUse() ? `${since}, while you select or type.` : "");
  } catch {
    say(since);
  }
  setTimeout(tick, MILLISECONDS);
}

setTimeout(tick, MILLISECONDS);
