"""Why a request was refused. A refused request has changed nothing."""


class RefusalError(Exception):
    """The request makes sense, but the present state does not allow it."""


class InvalidRequestError(RefusalError):
    """The request could never be right."""


class UnknownError(RefusalError):
    """The request names a group, machine or host that is not ours."""
