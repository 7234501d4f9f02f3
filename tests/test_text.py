from hypothesis import given, settings
from hypothesis import strategies as st

from cpc import CpcError
from cpc.text import mask_card, printable


@settings(derandomize=True)
@given(st.integers(10**12, 10**19 - 1), st.sampled_from(["row {}", "'{}'", "a{}b"]))
def test_no_error_holds_a_whole_card_number(number, template):
    assert str(number) not in str(CpcError(template.format(number))) + mask_card(str(number))


def test_terminal_escapes_are_spelled_out():
    assert printable("a\x1b[2J\u202eb") == "a\\x1b[2J\\u202eb"
