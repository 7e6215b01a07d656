"""kubectl runs for a moment. A server outlives its credentials."""

import pytest

from cloudprovider.kube import Api, KubeError
from cloudprovider.kube.connection import exec_plugin, kubeconfig, session
from testbed.certs import Authority
from tests.support.go_betweens import Issuer, serving

CERTIFICATE = {"client-certificate": "user.crt", "client-key": "user.key"}


@pytest.fixture(autouse=True)
def no_pause_between_renewals(monkeypatch):
    monkeypatch.setattr(session, "_LEAST_BETWEEN_RENEWALS", 0)


def connect(home, user):
    home.write(home.document(user=user))
    return Api(home.file)


def name(home, api):
    return home.for_hotnode(api)["username"].rpartition(":")[2]


def test_a_certificate_is_read_again_when_it_is_refused(home, tmp_path):
    stranger = Authority(tmp_path / "other").client("alice")
    stranger.cert.replace(tmp_path / "user.crt")
    stranger.key.replace(tmp_path / "user.key")
    api = connect(home, CERTIFICATE)
    with pytest.raises(KubeError, match="does not accept our credentials"):
        name(home, api)

    home.issue("renewed")
    assert name(home, api) == "renewed"


def test_and_from_time_to_time_but_not_while_it_is_half_written(home, monkeypatch):
    api = connect(home, CERTIFICATE)
    assert name(home, api) == "alice"
    monkeypatch.setattr(session, "_READ_FILES_EVERY", 0)
    (home.directory / "user.crt").write_text("-----BEGIN")
    assert name(home, api) == "alice"
    home.issue("renewed")
    assert name(home, api) == "renewed"


def test_a_pod_follows_its_rotated_token_and_keeps_its_state_in_its_namespace(home, monkeypatch):
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", home.directory)
    for key, value in zip(("HOST", "PORT"), home.plane.endpoint.split(":"), strict=True):
        monkeypatch.setenv(f"KUBERNETES_SERVICE_{key}", value)
    (home.directory / "namespace").write_text("ours")
    (home.directory / "token").write_text("expired")
    api = Api(None)
    with pytest.raises(KubeError, match="does not accept our credentials"):
        name(home, api)

    (home.directory / "token").write_text(home.token)
    assert (name(home, api), api.namespace) == ("robot", "ours")


def test_a_plugin_is_run_again_only_when_its_answer_has_expired_or_is_refused(home):
    def calls_after_two_requests():
        assert name(home, api) == name(home, api) == "robot"
        return home.text("calls").count("\n")

    api = connect(home, home.plugin())
    home.answer(token=home.token, expirationTimestamp="2020-01-01T00:00:00Z")
    assert calls_after_two_requests() == 2
    home.answer(token="revoked")
    with pytest.raises(KubeError):
        name(home, api)
    home.answer(token=home.token, expirationTimestamp="2100-01-01T00:00:00Z")
    assert calls_after_two_requests() == calls_after_two_requests() == 5


def test_a_plugin_that_hangs_is_given_up(home, monkeypatch):
    monkeypatch.setattr(exec_plugin, "TIMEOUT", 0.1)
    api = connect(home, home.plugin(command="sleep", args=["600"]))
    with pytest.raises(KubeError, match="exec sleep has not answered"):
        name(home, api)


def test_an_expired_id_token_is_renewed_once_and_kubectl_can_go_on_with_the_file(home):
    with serving(Issuer, token=home.token, refresh_tokens=["first-r", "second-r"]) as issuer:
        config = {"idp-issuer-url": f"http://{issuer.address}", "client-id": "c"}
        config |= {"id-token": "e30.eyJleHAiOjF9.c2ln", "refresh-token": "first-r"}
        user = {"auth-provider": {"name": "oidc", "config": config}}
        one, another = connect(home, user), connect(home, user)
        assert name(home, one) == name(home, another) == "robot"
    assert "second-r" in home.text("kubeconfig")
    assert home.for_kubectl() == home.for_hotnode()
