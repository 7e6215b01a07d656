import json
from unittest.mock import Mock

import structlog

from cloudprovider import logs


def test_a_line_and_its_end_are_written_together(monkeypatch):
    monkeypatch.setattr("sys.stderr", stderr := Mock())
    before = structlog.get_config()
    try:
        logs.configure(as_json=True, level="info")
        structlog.get_logger().info("creating")
    finally:
        structlog.configure(**before)
    (written,) = stderr.write.call_args_list
    assert written.args[0].endswith("}\n")
    assert json.loads(written.args[0])["event"] == "creating"
