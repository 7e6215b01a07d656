from cloudprovider.cli.output import note, paint, printable, say, table

HOSTILE = "claim \x1b[2J\x1b]0;title\x07\x9b1m\rdäta\n"


def test_text_from_outside_cannot_steer_the_terminal(capsys):
    assert printable(HOSTILE) == "claim ]0;title1mdäta\n"
    say(
        HOSTILE, paint((HOSTILE, "red")), paint(("ours", "red")) + HOSTILE, *table("A", [[HOSTILE]])
    )
    note(HOSTILE)
    shown = "".join(capsys.readouterr())
    assert shown.count("däta") == 5
    assert shown.replace("\n", "").isprintable()


def test_a_table_lines_up_whatever_its_colours_and_leaves_out_empty_columns(monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    rows = [(paint(("up", "green")), "", "one\ntwo", 0), ("silent", "", "", 12)]
    assert list(table(("STATE", "ZONE", "ADDRESS", "N"), rows)) == [
        "STATE   ADDRESS  N",
        "\x1b[32mup\x1b[0m      one      0",
        "        two",
        "silent           12",
    ]
    assert list(table(("A", "B"), [])) == ["A  B"]
