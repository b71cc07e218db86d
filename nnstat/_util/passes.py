"""Passes over the partitions of a Dask DataFrame.

Each pass is one graph, from the files to the answer. Nothing is left on the workers, so a lost worker's tasks are
simply run again, and answers are combined in a fixed order, so they do not depend on who ran what.
"""

import logging
import pickle
import sys
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from nnstat._util.blocks import computing
from nnstat._util.progress import progress_bar

_FAN_IN = 8  # answers that one task combines
_log = logging.getLogger(__name__)


def is_dask(data: Any) -> bool:
    """Whether this is a Dask collection. Dask is optional and slow to load, so it is imported only once one is met."""
    return hasattr(type(data), "__dask_graph__")


def fold(
    parts: Sequence[Any],
    function: Callable[[Any, int], Any],
    combine: Callable[[list[Any]], Any],
    disp: bool | None = None,
) -> Any:
    """Combine a function of each delayed partition and its position. Answers of None are passed over.

    `combine` takes a list of answers to one, and is applied again to its own.
    """
    from dask.delayed import delayed

    code = cloudpickle.dumps((function, combine))
    shipped = delayed(code, traverse=False)  # one node, so that it travels once to each worker
    answers = [delayed(_on_partition)(shipped, part, position) for position, part in enumerate(parts)]
    nodes = [delayed(_combined)(shipped, *answers[k : k + _FAN_IN]) for k in range(0, len(answers), _FAN_IN)]
    top = nodes
    while len(top) > 1:
        top = [delayed(_combined)(shipped, *top[k : k + _FAN_IN]) for k in range(0, len(top), _FAN_IN)]
    with progress_bar(disp, desc="Reading", unit=" partitions", total=len(parts)) as bar:
        total = _computed(top[0], answers, bar.update)
    if _log.isEnabledFor(logging.DEBUG):
        sizes = {"partitions": len(parts), "sent": len(code), "received": len(cloudpickle.dumps(total))}
        _log.debug("A pass over %(partitions)d partitions sent %(sent)d bytes and received %(received)d", sizes)
    return total


def lazily(frame: Any, function: Callable[[Any, int], Any], example: Any) -> Any:
    """A lazy Series or frame of a function of each partition and its position, with the dtypes of an example."""
    meta = example.iloc[:0]
    return frame.map_partitions(_Shipped(function, meta.dtypes), meta=meta, enforce_metadata=False)


class _Shipped:
    """A function as bytes, which Dask can name by their hash without looking inside."""

    def __init__(self, function: Callable[[Any, int], Any], dtypes: Any) -> None:
        self.code = cloudpickle.dumps((function, dtypes))

    def __call__(self, partition: Any, partition_info: Any = None) -> Any:
        function, dtypes = pickle.loads(self.code)
        with computing():
            return function(partition, partition_info["number"]).astype(dtypes)


def _on_partition(code: bytes, partition: Any, position: int) -> Any:
    with computing():
        return pickle.loads(code)[0](partition, position)


def _combined(code: bytes, *answers: Any) -> Any:
    present = [answer for answer in answers if answer is not None]
    with computing():
        return pickle.loads(code)[1](present) if present else None


def _computed(total: Any, answers: list[Any], tick: Callable[[], Any]) -> Any:
    """The value of a delayed total, with a tick as each answer is found."""
    from dask.base import get_scheduler
    from dask.callbacks import Callback

    client = getattr(get_scheduler(), "__self__", None)
    if "distributed" not in sys.modules or not isinstance(client, sys.modules["distributed"].Client):
        keys = {answer.key for answer in answers}
        with Callback(posttask=lambda key, *_: key in keys and tick()):
            return total.compute()
    future, *waiting = client.compute([total, *answers])
    try:
        done = sys.modules["distributed"].as_completed(waiting)
        del waiting  # an answer that is held here could not be freed once it has been combined
        for answer in done:
            if answer.status == "error":
                break
            tick()
        return future.result()
    finally:
        future.cancel()
