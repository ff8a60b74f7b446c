// Cutting a batch into requests that any proxy lets through.

/** Under nginx's default limit on a request. It also keeps a part below the server's limit on items. */
const PART_BYTES = 1_000_000;
/** More than an item's numbers take, apart from its values. */
const ITEM_BYTES = 40;
const [MOST_BYTES_A_CHARACTER, VALUE_BYTES] = [3, 8];

/** An item's value of each metric. The main reward has no name. */
export type Values = Map<string | undefined, number>;

/** Each item has `width` values. */
export function* parts<T>(items: readonly T[], textOf: (item: T) => string, width = 1): Generator<T[]> {
  let [part, bytes] = [[] as T[], 0];
  for (const item of items) {
    const size = ITEM_BYTES + VALUE_BYTES * width + MOST_BYTES_A_CHARACTER * textOf(item).length;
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

/** The columns of a request, from items that all have the same metrics. */
export function valueColumns(items: Values[]): { rewards: number[]; metrics: Record<string, { values: number[] }> } {
  const column = (metric: string | undefined) => items.flatMap((values) => values.get(metric) ?? []);
  const names = [...(items[0]?.keys() ?? [])].filter((name) => name !== undefined);
  return {
    rewards: column(undefined),
    metrics: Object.fromEntries(names.map((name) => [name, { values: column(name) }])),
  };
}
