import time


def wait_until(condition, seconds=90, what=None, every=0.05):
    """Returns the condition's first true value. The limit is generous, as it matters only on failure."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            code = condition.__code__
            raise TimeoutError(
                f"waited {seconds} s for {what or f'{code.co_filename}:{code.co_firstlineno}'}"
            )
        time.sleep(every)
    return value
