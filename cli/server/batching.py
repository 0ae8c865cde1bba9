"""Answering all the requests that are waiting in one pass of the model."""

import asyncio
from collections import deque

from mgmi.model.serving.recommender import Recommendations, Recommender, Request

MAX_WAITING = 512
"""Requests in one worker's queue."""
BATCH_COST = 64
"""A pass takes about so many plain requests, and then the connections get their turn."""


class Batcher:
    """A queue of requests. None waits for others to come: a batch is what came during the last.

    The model runs on the event loop, as threads would only contend for the interpreter.
    """

    def __init__(self, recommender: Recommender) -> None:
        self.recommender = recommender
        self.waiting: deque[tuple[Request, asyncio.Future[Recommendations]]] = deque()

    @property
    def is_full(self) -> bool:
        return len(self.waiting) >= MAX_WAITING

    def answer(self, request: Request) -> asyncio.Future[Recommendations]:
        loop = asyncio.get_running_loop()
        if not self.waiting:
            loop.call_soon(self.work)
        self.waiting.append((request, future := loop.create_future()))
        return future

    def work(self) -> None:
        batch, cost = [], 0.0
        while self.waiting and cost < BATCH_COST:
            batch.append(self.waiting.popleft())
            cost += cost_of(batch[-1][0])
        if self.waiting:
            asyncio.get_running_loop().call_soon(self.work)
        self.settle([(request, future) for request, future in batch if not future.done()])

    def settle(self, batch: list[tuple[Request, asyncio.Future[Recommendations]]]) -> None:
        try:
            results = self.recommender.answer([request for request, _ in batch]) if batch else []
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
            else:  # One request must not fail the others.
                for each in batch:
                    self.settle([each])
        else:
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)


def cost_of(request: Request) -> float:
    """Estimate a request's time, in plain requests."""
    return 1 + request.k / 100 * (1 + 4 * request.explain) + 4 * request.explain
