"""Seeded damage to bytes."""


def mutated(rng, data, splinters):
    """The data with a few pieces cut out, repeated, or replaced by one of the splinters or by random bytes."""
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randint(0, len(data))
        stop = min(len(data), start + rng.choice([0, 0, 1, 3, 20]))
        new = rng.choice([b"", data[start:stop] * 3, rng.randbytes(2), *rng.choices(splinters, k=4)])
        data = data[:start] + new + data[stop:]
    return data
