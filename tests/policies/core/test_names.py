from stoprule.policies.core.names import quoted


def test_what_could_forge_a_line_or_turn_it_round_stays_spelled_out():
    assert quoted("a\n\x1b\x9b\u2028\u202e") == r"'a\n\x1b\x9b\u2028\u202e'"
    assert quoted("\u00a0\n") == "“\u00a0\\n”"
    assert quoted("it's") == '"it\'s"'
