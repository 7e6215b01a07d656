"""Our exceptions as gRPC statuses."""

import grpc
import structlog
from google.protobuf.message import DecodeError

from cloudprovider.fleet.errors import InvalidRequestError, RefusalError, UnknownError
from cloudprovider.journal import JournalError

log = structlog.get_logger()


class UnsupportedError(Exception):
    """UNIMPLEMENTED is the one failure that the autoscaler takes in its stride."""


class ForbiddenError(Exception):
    pass


_CODES = (
    (ForbiddenError, grpc.StatusCode.PERMISSION_DENIED),
    (UnknownError, grpc.StatusCode.NOT_FOUND),
    (InvalidRequestError | DecodeError, grpc.StatusCode.INVALID_ARGUMENT),
    (RefusalError, grpc.StatusCode.FAILED_PRECONDITION),
    (JournalError, grpc.StatusCode.UNAVAILABLE),
    (UnsupportedError, grpc.StatusCode.UNIMPLEMENTED),
)
# A status travels in a header, and a client drops headers beyond 8 KiB.
_DETAIL_LIMIT = 1000


def status_for(method: str, error: Exception) -> tuple[grpc.StatusCode, str]:
    detail = str(error)[:_DETAIL_LIMIT]
    for kind, code in _CODES:
        if isinstance(error, kind):
            log.info("refused a call", method=method, reason=detail)
            return code, detail
    log.error("a call failed", method=method, exc_info=error)
    return grpc.StatusCode.INTERNAL, f"{type(error).__name__}; see the provider's log"
