// Cutting a batch into requests that any proxy lets through.

/** Under nginx's default limit on a request. It also keeps a part below the server's limit on items. */
const PART_BYTES = 1_000_000;
/** More than an item's numbers take. */
const ITEM_BYTES = 48;
const MOST_BYTES_A_CHARACTER = 3;

export function* parts<T>(items: readonly T[], textOf: (item: T) => string): Generator<T[]> {
  let [part, bytes] = [[] as T[], 0];
  for (const item of items) {
    const size = ITEM_BYTES + MOST_BYTES_A_CHARACTER * textOf(item).length;
    if (bytes + size > PART_BYTES) {
      yield part;
      [part, bytes] = [[], 0];
    }
    part.push(item);
    bytes += size;
  }
  if (part.length) yield part;
}

export function covariateColumn(given: (number | undefined)[]): { values: number[]; absent: number[] } | undefined {
  const absent = given.flatMap((value, place) => (value === undefined ? [place] : []));
  return absent.length === given.length ? undefined : { values: given.map((value) => value ?? 0), absent };
}
