"""`hotnode check --launch`, with guests that are not nodes."""

from tests.support.provider import Provider
from tests.support.stock_host import config_for
from tests.support.stock_image import ADDRESS
from tests.support.trials import check_launch, phases


def test_a_trial_machine_boots_grows_shrinks_and_goes(host, tmp_path):
    result = check_launch(Provider(tmp_path, config_for(host.ssh_uri)))
    assert result.returncode == 0, result.stdout + result.stderr
    expected = "boot ok, join skipped, grow ok, shrink ok, delete ok"
    assert phases(result.stdout, f"workers on {ADDRESS}") == expected
