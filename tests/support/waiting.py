"""Waiting for a condition, with patience enough for a loaded machine."""

import time

PATIENCE_S = 120


def wait_until(condition, what):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE_S
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)
        pause = min(1.5 * pause, 0.1)
    return value
