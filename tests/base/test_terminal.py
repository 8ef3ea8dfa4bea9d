from mscgl.base.terminal import Terminal, printable


def test_control_codes_are_spelled_out_wherever_text_is_shown(capsys):
    label, terminal = "a\x1b[2J\x9b\r\u202eb", Terminal()
    terminal.say(label)
    terminal.warn(label)
    terminal.table([label], [[label]], label)
    assert "".join(capsys.readouterr()).count(r"a\x1b[2J\x9b\r\u202eb") == 5


def test_ordinary_text_of_any_script_is_left_alone():
    text = "Café [bold]\nकिताब می\u200cخواهم 👩\u200d🍳"
    assert printable(text) == text
