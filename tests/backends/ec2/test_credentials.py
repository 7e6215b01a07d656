import pytest

from cloudprovider.sdk import MisconfiguredError, TryAgainError
from tests.support.ec2 import ZONES


@pytest.fixture
def write_keys(ec2, monkeypatch, tmp_path):
    file = tmp_path / "credentials"
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    return lambda key: file.write_text(
        f"[default]\naws_access_key_id = {key}\naws_secret_access_key = testing\n"
    )


@pytest.mark.parametrize("service", ["ec2", "sqs"])
def test_replaced_keys_are_read_again(ec2, connect, write_keys, service):
    backend = connect(interruption_queue=ec2.sqs.create_queue().name)

    def read():
        is_ec2 = service == "ec2"
        return backend.list_machines(ZONES[0]).machines if is_ec2 else backend.receive_notices()

    write_keys("old")
    read()
    ec2.revoked_keys.add("old")
    with pytest.raises(MisconfiguredError, match="correct the provider's AWS credentials"):
        read()
    write_keys("new")
    with pytest.raises(TryAgainError, match="keys have been replaced"):
        read()
    assert not read()
