"""Each field of a kubeconfig, against a real API server, with kubectl as the judge."""

import json

import pytest
import yaml

from cloudprovider.kube import Api, KubeError

CERTIFICATE = {"client-certificate": "user.crt", "client-key": "user.key"}
BETA = "client.authentication.k8s.io/v1beta1"
NO_AUTHORITY = {"certificate-authority": None}


def through(scheme):
    """Nothing listens at the server's address, and its certificate is for another name."""
    behind = {"server": "https://127.0.0.2:1", "tls-server-name": "kubernetes"}
    return lambda h: h.document(behind | {"proxy-url": f"{scheme}://{h.proxy}"})


def answering(status, version=None, **keys):
    def document(home):
        versioned = {"version": version} if version else {}
        home.answer("other.json", **versioned, **status(home))
        env = [{"name": "ANSWER", "value": "other.json"}]
        return home.document(user=home.plugin(env=env, **keys))

    return document


def adding(**keys):
    def document(home):
        plain = home.document()
        return plain | {key: plain.get(key, []) + more for key, more in keys.items()}

    return document


def saved(change, encoding="utf-8"):
    return lambda home: change(yaml.safe_dump(home.document())).encode(encoding)


def acting(**keys):
    return lambda h: h.document(user=CERTIFICATE | {k.replace("_", "-"): keys[k] for k in keys})


def a_pair(home):
    return {"clientCertificateData": home.text("user.crt"), "clientKeyData": home.text("user.key")}


WORKING = {
    "certificate-authority, token": lambda h: h.document(),
    "certificate-authority-data": lambda h: h.document(
        NO_AUTHORITY | {"certificate-authority-data": h.data("ca.crt")}
    ),
    "server with a slash": lambda h: h.document({"server": f"https://{h.plane.endpoint}/"}),
    "tls-server-name": lambda h: h.document({"tls-server-name": "kubernetes"}),
    "insecure-skip-tls-verify": lambda h: h.document(
        NO_AUTHORITY | {"insecure-skip-tls-verify": True}
    ),
    "proxy-url http": through("http"),
    "proxy-url socks5": through("socks5"),
    "disable-compression": lambda h: h.document({"disable-compression": True}),
    "extensions": lambda h: h.document({"extensions": [{"name": "x", "extension": {"a": 1}}]}),
    "client-certificate, client-key": lambda h: h.document(user=CERTIFICATE),
    "client-certificate-data, client-key-data": lambda h: h.document(
        user={f"{key}-data": h.data(file) for key, file in CERTIFICATE.items()}
    ),
    "tokenFile": lambda h: h.document(user={"tokenFile": "token"}),
    "tokenFile over token": lambda h: h.document(user={"tokenFile": "token", "token": "old"}),
    "token for a lost tokenFile": lambda h: h.document(user={"tokenFile": "no", "token": h.token}),
    "username, password": acting(username="bob", password="secret"),
    "as": acting(**{"as": "zoë"}),
    "as-uid, as-groups": acting(**{"as": "bob"}, as_uid="7", as_groups=["a", "b c"]),
    "as-user-extra": acting(**{"as": "bob"}, as_user_extra={"example.com/team": ["red", "blue"]}),
    "auth-provider oidc": lambda h: h.document(
        user={
            "auth-provider": {
                "name": "oidc",
                "config": {"idp-issuer-url": "http://127.0.0.1:1", "client-id": "c"}
                | {"id-token": h.token},
            }
        }
    ),
    "exec v1, a relative command": lambda h: h.document(user=h.plugin()),
    "exec on the PATH, args": lambda h: h.document(
        user=h.plugin(command="cat", args=[str(h.directory / "answer.json")])
    ),
    "exec v1beta1, env": answering(
        lambda h: {"token": h.token}, BETA, apiVersion=BETA, interactiveMode=None
    ),
    "exec IfAvailable": lambda h: h.document(user=h.plugin(interactiveMode="IfAvailable")),
    "exec that prints YAML": lambda h: h.document(
        user=h.plugin(command="echo", args=[yaml.safe_dump(json.loads(h.text("answer.json")))])
    ),
    "exec with a certificate": answering(a_pair),
    "a certificate over exec": lambda h: h.document(user=h.plugin(command="false") | CERTIFICATE),
    "namespace": lambda h: h.document(context={"namespace": "other"}),
    "unused entries with only a name": adding(
        users=[{"name": "x"}], clusters=[{"name": "x"}], contexts=[{"name": "x"}]
    ),
    "preferences": saved(lambda text: text + "preferences: {colors: true}\nextensions: null\n"),
    "JSON with tabs": lambda h: json.dumps(h.document(), indent="\t").encode(),
    "CRLF and a byte order mark": saved(lambda text: text.replace("\n", "\r\n"), "utf-8-sig"),
    "UTF-16": saved(str, "utf-16"),
    "a second document": saved(lambda text: f"---\n{text}---\nkind: Other\n"),
}

FAILING = {
    "current-context": lambda h: h.document() | {"current-context": ""},
    "contexts has no 'there'": lambda h: h.document() | {"current-context": "there"},
    "clusters has no 'x'": lambda h: h.document(context={"cluster": "x"}),
    "users has no 'x'": lambda h: h.document(context={"user": "x"}),
    "certificate-authority: No such file": lambda h: h.document({"certificate-authority": "no"}),
    "certificate-authority holds no": lambda h: h.document({"certificate-authority": "token"}),
    "certificate-authority-data": lambda h: h.document(
        NO_AUTHORITY | {"certificate-authority-data": "abcde"}
    ),
    "not valid for 'other'": lambda h: h.document({"tls-server-name": "other"}),
    "CERTIFICATE_VERIFY_FAILED": lambda h: h.document(NO_AUTHORITY),
    "proxy-url": lambda h: h.document({"proxy-url": "ftp://127.0.0.1:1"}),
    "needs client-key": lambda h: h.document(user={"client-certificate": "user.crt"}),
    "not a PEM pair": lambda h: h.document(user=CERTIFICATE | {"client-key": "token"}),
    "tokenFile: No such file": lambda h: h.document(user={"tokenFile": "no"}),
    "token has characters": lambda h: h.document(user={"token": f"{h.token}\n{h.token}"}),
    "need as": acting(as_groups=["a"]),
    "auth-provider gcp": lambda h: h.document(user={"auth-provider": {"name": "gcp"}}),
    "exec.apiVersion": lambda h: h.document(user=h.plugin(apiVersion="v2")),
    "exec.command": lambda h: h.document(user=h.plugin(command="")),
    "exec.interactiveMode": lambda h: h.document(user=h.plugin(interactiveMode="Always")),
    "apt install it": lambda h: h.document(
        user=h.plugin(command="./no", installHint="apt install it")
    ),
    "failed with status 1": lambda h: h.document(user=h.plugin(command="false", args=[h.token])),
    "not printed an ExecCredential": lambda h: h.document(
        user=h.plugin(command="echo", args=[h.token])
    ),
    "neither a token nor": answering(lambda h: {"clientKeyData": h.token}),
    "malformed at line": lambda h: f"users:\n- {{token: {h.token}\nkind: [\n".encode(),
}

# Release 0.1.0 took these, so they work, with a warning.
TOLERATED = {
    "insecure-skip-tls-verify": lambda h: h.document({"insecure-skip-tls-verify": True}),
    "certificate-authority-data": lambda h: h.document(
        {"certificate-authority-data": h.data("ca.crt")}
    ),
    "username": lambda h: h.document(user={"token": h.token, "username": "a", "password": "b"}),
}


@pytest.mark.parametrize("field", WORKING)
def test_it_works_as_in_kubectl(home, proxy, field):
    home.proxy = proxy
    home.write(WORKING[field](home))
    expected = home.for_kubectl()
    assert expected
    assert home.for_hotnode() == expected
    assert Api(home.file).namespace == "kube-system"


@pytest.mark.parametrize("cause", FAILING)
def test_what_kubectl_refuses_is_refused_with_its_cause_and_no_secret(home, cause):
    home.write(FAILING[cause](home))
    # With no context it would try a port of its own choosing.
    assert cause in ("current-context", "clusters has no 'x'") or home.for_kubectl() is None
    with pytest.raises(KubeError, match=cause) as refused:
        home.for_hotnode()
    assert home.token[-20:] not in str(refused.value)


@pytest.mark.parametrize(
    ("document", "problem", "fix"),
    [
        (lambda h: h.document({"server": h.plane.endpoint}), "without TLS", "with https://"),
        (lambda h: h.document({"tls-server-name": "x"}), "not the one expected", "tls-server-name"),
        (lambda h: h.document(user=h.plugin(command="false")), "no credentials", "renew"),
        (lambda h: h.document(user={"token": "old"}), "does not accept", "renew"),
    ],
)
def test_the_fix_suits_the_cause(home, document, problem, fix):
    home.write(document(home))
    with pytest.raises(KubeError, match=problem) as refused:
        home.for_hotnode()
    assert fix in refused.value.fix


@pytest.mark.parametrize("field", TOLERATED)
def test_what_only_an_earlier_release_took_still_works(home, field):
    home.write(TOLERATED[field](home))
    assert home.for_kubectl() is None
    assert home.for_hotnode()["username"].endswith(":robot")
    (warning,) = Api(home.file).warnings
    assert f"{field} is overridden" in warning


def test_no_key_is_ignored_without_a_word(home):
    home.write(home.document({"tlsServerName": "x"}))
    assert Api(home.file).warnings == [
        f"kubeconfig {home.file}: tlsServerName is not a key that kubectl knows"
    ]


def test_a_plugin_is_told_what_kubectl_tells_it(home):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}
    cluster = {"tls-server-name": "kubernetes", "extensions": [extension]}
    env = [{"name": "GREETING", "value": "$HOME"}]
    home.write(home.document(cluster, home.plugin(provideClusterInfo=True, args=["a b"], env=env)))
    requests = [
        (ask(), json.loads(home.text("request.json")))
        for ask in (home.for_kubectl, home.for_hotnode)
    ]
    assert requests[0] == requests[1]
    assert home.text("calls") == "a b $HOME\n" * 2
