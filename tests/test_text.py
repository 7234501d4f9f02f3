from cpc.text import printable


def test_terminal_escapes_are_spelled_out():
    assert printable("a\x1b[2J\u202eb") == "a\\x1b[2J\\u202eb"
