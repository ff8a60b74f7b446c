from hypothesis import given
from hypothesis.strategies import characters, sampled_from, text

from stoprule.policies.core.names import as_typed, quoted

NAMES = text(sampled_from("'\"\\nx \n\u00a0\u202e") | characters())


@given(NAMES, NAMES)
def test_only_the_names_in_a_sentence_change(first, second):
    sentence = """No arm's mean, nor "none", beats {} by the arms' margin over {}."""
    assert as_typed(sentence.format(repr(first), repr(second))) == sentence.format(quoted(first), quoted(second))


def test_what_could_forge_a_line_or_turn_it_round_stays_spelled_out():
    assert quoted("a\n\x1b\x9b\u2028\u202e") == r"'a\n\x1b\x9b\u2028\u202e'"
    assert quoted("\u00a0\n") == "“\u00a0\\n”"
    assert quoted("it's") == '"it\'s"'
