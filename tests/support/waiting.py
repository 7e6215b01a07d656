import time


def until(condition, what="", timeout=90, interval=0.1):
    """Return the first true result of `condition`. The limit allows for a slow, shared machine."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            code = getattr(condition, "__code__", None)
            where = f"{code.co_filename}:{code.co_firstlineno}" if code else repr(condition)
            raise AssertionError(f"waited {timeout} s for {what or where}")
        time.sleep(interval)
    return result
