import os
import signal

from tests.support import machine

# Before any import can start a thread, which would stay behind in the first namespace.
machine.isolate()

# A background job ignores Ctrl-C, and so would the programs that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The tests start hundreds of Python processes, which should not each compile every module.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:1",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)
