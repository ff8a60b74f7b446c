from stoprule.policies.core.names import is_placeholder, quoted


def test_what_could_forge_a_line_or_turn_it_round_stays_spelled_out():
    assert quoted("a\n\x1b\x9b\u2028\u202e") == r"'a\n\x1b\x9b\u2028\u202e'"
    assert quoted("\u00a0\n") == "“\u00a0\\n”"
    assert quoted("it's") == '"it\'s"'


def test_a_placeholder_is_known_in_any_case_and_a_name_that_holds_one_is_not():
    assert all(map(is_placeholder, ["None", "NULL", " undefined", "NaN", "[object Object]"]))
    assert not any(map(is_placeholder, ["nancy", "null-7", "0", "ann"]))
