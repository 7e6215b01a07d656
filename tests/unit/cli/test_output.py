from rich.text import Text

from cloudprovider.cli.output import out, printable

HOSTILE = "claim \x1b[2J\x1b]0;title\x07\x9b1m\rdäta\n"


def test_text_from_outside_cannot_steer_the_terminal():
    assert printable(HOSTILE) == "claim ]0;title1mdäta\n"
    with out.capture() as shown:
        out.print(HOSTILE, Text(HOSTILE))
    assert "däta" in shown.get()
    assert shown.get().replace("\n", "").isprintable()
