"""Every state of a collection, from a watch, so that no moment slips between two polls."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event


@contextmanager
def history(api, path, measure):
    """Yields a list, which gains `measure(objects)` at each change."""
    listing, done, measures = api.get(path), Event(), []
    objects = {item["metadata"]["uid"]: item for item in listing["items"]}

    def follow(version):
        while not done.is_set():
            for change in _changes(api, path, version):
                item = change["object"]
                objects[item["metadata"]["uid"]] = None if change["type"] == "DELETED" else item
                version = item["metadata"]["resourceVersion"]
                measures.append(measure(list(filter(None, objects.values()))))

    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(follow, listing["metadata"]["resourceVersion"])
        try:
            yield measures
        finally:
            done.set()
        following.result()


def _changes(api, path, version):
    with closing(http.client.HTTPSConnection(api.endpoint, context=api.tls)) as connection:
        connection.request("GET", f"{path}?watch=1&timeoutSeconds=2&resourceVersion={version}")
        yield from map(json.loads, connection.getresponse())
