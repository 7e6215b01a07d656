import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudprovider.bootstrap import redact

BEGIN, END = (f"-----{edge} OPENSSH PRIVATE KEY-----" for edge in ("BEGIN", "END"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("join abcdef.0123456789abcdef failed", "join * failed"),
        ("join abcdef.01234\x1b[0m56789\rabcdef failed", "join * failed"),
        (f"using K10{'a' * 64}::server:hunter2 now", "using * now"),
        ("+ K3S_TOKEN=hunter2 sh", "+ K3S_TOKEN=* sh"),
        ("k3s agent --token hunter2 --debug", "k3s agent --token * --debug"),
        ('{"password": "two words", "a": 1}', '{"password": *, "a": 1}'),
        ("AWS_SECRET_ACCESS_KEY=hunter2", "AWS_SECRET_ACCESS_KEY=*"),
        ("client-key-data: aHVudGVyMg==", "client-key-data: *"),
        ("Authorization: Bearer hunter2", "Authorization: Bearer *"),
        ("got eyJhbGci.eyJzdWIi.c2ln-_", "got *"),
        ("useradd -p $6$salt$0123456789abcdefghij/. a", "useradd -p * a"),
        ("GET https://me:hunter2@proxy:3128/", "GET https://me:*@proxy:3128/"),
        (
            "Set the following 'random' passwords\n\nroot:hunter2\nme:hunter3\n\nnext",
            "Set the following 'random' passwords\n\n*\nnext",
        ),
        (f"a\n{BEGIN}\nkey\n{END}\nb\n{BEGIN}\nkey\n{END}\nc", "a\n*\nb\n*\nc"),
        (f"a\n{BEGIN}\nkey, cut short", "a\n*"),
        (f"rest of a key\n{END}\nb", "*\nb"),
    ],
)
def test_secrets_are_removed(text, expected):
    assert redact(text) == expected.replace("*", "[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "dial tcp 10.0.0.1:6443: connect: connection refused",
        'could not find a JWS signature in the cluster-info ConfigMap for token ID "abcdef"',
        "GET https://api.lab:6443/api\n\tfailed for né",
        "hotnode://lab/workers-1 is NotReady",
    ],
)
def test_what_explains_a_failure_is_kept(text):
    assert redact(text) == text


def test_terminal_commands_are_removed():
    assert redact("\x1b[2J\x1b]0;title\x07\x1bc[\x1b[0;32mOK\x1b[0m]\x00\x9b\r\n") == "[OK]\n"


@given(st.text(st.characters(max_codepoint=0xFF)))
def test_no_control_character_survives(text):
    assert all(c in "\n\t" or " " <= c < "\x7f" or c >= "\xa0" for c in redact(text))
