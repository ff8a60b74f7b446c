// Swaps in a fresh <main> every few seconds. Unlike a reload, that keeps the reader's place.
// Every form lies outside <main>, so typing never holds a refresh up.
const MILLISECONDS = 3000;
const TIMEOUT_MILLISECONDS = 20000;
const main = document.querySelector("main");
const stale = document.getElementById("stale");
let updated = new Date();

// The controls that could be this one: those of its kind and address, in the same row or card.
function twinsOf(control) {
  const home = control.closest("main [id]")?.id;
  const kind = control.rel ? `a[rel=${control.rel}]` : control.localName;
  const isTwin = (each) => each.closest("main [id]")?.id === home && (control.rel || each.href === control.href);
  return () => [...main.querySelectorAll(kind)].filter(isTwin);
}

// The section being read stays put, even if a warning above it comes or goes, and so does the focus.
function swapIn(fresh) {
  const twins = main.contains(document.activeElement) ? twinsOf(document.activeElement) : () => [];
  const place = twins().indexOf(document.activeElement);
  const reading = [...main.querySelectorAll("section[id]")].find((each) => each.getBoundingClientRect().bottom > 0);
  const before = reading?.getBoundingClientRect().top;
  main.replaceChildren(...fresh.childNodes);
  const successor = reading && document.getElementById(reading.id);
  if (successor && scrollY) scrollBy(0, successor.getBoundingClientRect().top - before);
  twins()[place]?.focus({ preventScroll: true });
}

// Gives the reason why the page is out of date, if it is.
async function update() {
  let reply, text;
  try {
    const address = location.origin + location.pathname + location.search;
    reply = await fetch(address, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) });
    text = await reply.text();
  } catch {
    return "the server does not answer";
  }
  const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("main");
  if (fresh?.querySelector(".login")) return "you are signed out. Reload the page to sign in";
  if (!fresh) return `the server, or a proxy before it, answers with the error ${reply.status}`;
  // While the store is away, old figures are better than none.
  if (reply.status === 503) return "the server cannot reach its store";
  if (!getSelection().isCollapsed) return "you have selected text";
  if (!fresh.isEqualNode(main)) swapIn(fresh);
  updated = new Date();
}

async function refresh() {
  const reason = await update();
  stale.textContent = reason ? `Not updated since ${updated.toLocaleTimeString()}, as ${reason}.` : "";
  stale.hidden = !reason;
}

async function tick() {
  if (!document.hidden) await refresh();
  setTimeout(tick, MILLISECONDS);
}

setTimeout(tick, MILLISECONDS);
// After Back, the search boxes would hold the words of the page that was left.
addEventListener("pageshow", (event) => event.persisted && document.querySelector("form[role=search]")?.reset());
