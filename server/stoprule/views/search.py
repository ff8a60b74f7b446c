"""Finding a name from the words that someone remembers of it."""


def matches(search: str, *texts: str) -> bool:
    """Whether each word is part of one of the texts, in any case and order. So "pay button" finds "Pay-Button-2"."""
    folded = [text.casefold() for text in texts]
    return all(any(word in text for text in folded) for word in search.casefold().split())


def is_exactly(search: str, name: str) -> bool:
    return search.strip().casefold() == name.strip().casefold()
