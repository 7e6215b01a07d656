"""The Kubernetes API as paths and plain dicts. It shares no code with the client under test."""

import http.client
import json
import ssl
from dataclasses import dataclass
from typing import Any

Object = dict[str, Any]


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status} {message}")
        self.status = status


@dataclass(frozen=True)
class Api:
    """Safe to share between threads. Raises OSError while the server is down."""

    endpoint: str
    tls: ssl.SSLContext
    token: str | None = None

    def get(self, path: str) -> Object:
        return self.request("GET", path)

    def find(self, path: str) -> Object | None:
        return self._unless_missing("GET", path)

    def items(self, path: str) -> list[Object]:
        return list(self.get(path)["items"] or [])

    def create(self, path: str, body: Object) -> Object:
        return self.request("POST", path, body)

    def patch(self, path: str, body: Object) -> Object:
        """A JSON merge patch: None removes a key, and a list is replaced whole."""
        return self.request("PATCH", path, body)

    def delete(self, path: str) -> None:
        """Delete an object or a collection, if it is there, with no grace period."""
        self._unless_missing("DELETE", path, {"gracePeriodSeconds": 0})

    def request(self, method: str, path: str, body: Object | None = None) -> Object:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Content-Type": kind}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        connection = http.client.HTTPSConnection(self.endpoint, context=self.tls, timeout=60)
        try:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode()
        except http.client.HTTPException as error:
            raise ConnectionError(f"{method} {path}: {error!r}") from error
        finally:
            connection.close()
        if response.status >= 300:
            raise ApiError(response.status, f"{method} {path}: {text}")
        return dict(json.loads(text)) if text.startswith("{") else {"text": text}

    def _unless_missing(self, method: str, path: str, body: Object | None = None) -> Object | None:
        try:
            return self.request(method, path, body)
        except ApiError as error:
            if error.status != 404:
                raise
            return None
