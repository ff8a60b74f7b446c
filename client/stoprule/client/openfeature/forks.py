"""Keeping OpenFeature's event handlers running in a forked child.

openfeature-sdk runs them in one pool of threads, which it makes at import. A child inherits the pool's count of idle
threads and none of the threads, so the pool queues an event and starts nobody to handle it.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor


def keep_handlers_running() -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_replace_pool)


def _replace_pool() -> None:
    """The pool is private to openfeature-sdk, so a version that has none under this name is left alone."""
    events = getattr(sys.modules.get("openfeature._event_support"), "__dict__", {})
    if isinstance(events.get("_event_executor"), ThreadPoolExecutor):
        events["_event_executor"] = ThreadPoolExecutor(thread_name_prefix="openfeature-event-handler")
