"""Produces a batch's verdicts and dead letters, and returns only once the broker has them all."""

import logging
import math
import time
import uuid
from contextlib import suppress
from typing import Any

from pustream.config import KafkaSettings
from pustream.daemon.broker.clients import open_client
from pustream.daemon.broker.errors import Outage, StartOver
from pustream.daemon.broker.library import Producer, errors, translated
from pustream.daemon.broker.source import Batch, Source
from pustream.daemon.messages import Message
from pustream.daemon.metrics import Metrics
from pustream.errors import PustreamError
from pustream.logs import Throttle

log = logging.getLogger(__name__)

_TOO_LARGE = (errors.MessageSizeTooLargeError, errors.RecordListTooLargeError)
_LIMIT_SECONDS = 60.0  # how long a topic's size limit is taken as known


class Sink:
    """At least once: whatever was not acknowledged is sent again."""

    def __init__(self, settings: KafkaSettings, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        self._producer: Producer | None = None
        self._refused: dict[str, tuple[int, float]] = {}  # topic: smallest size refused, and until when
        self._warnings = Throttle(log)

    def connect(self) -> Producer:
        if self._producer is None:
            self._producer = self._open()
        return self._producer

    def publish(self, messages: list[Message], batch: Batch, source: Source) -> None:
        """Removes from `messages` what is delivered. After an `Outage`, call it again with the rest."""
        while messages:
            try:
                with translated("produce"):
                    self._attempt(messages, batch, source)
            finally:
                if messages:  # after one failure, an idempotent producer can stay failed
                    self.close()

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.abandon()

    def _open(self, **fixed: Any) -> Producer:
        return open_client(Producer, self._settings, acks="all", enable_idempotence=True, **fixed)

    def _attempt(self, messages: list[Message], batch: Batch, source: Source) -> None:
        failures = self._send(self.connect(), messages)
        messages[:] = [message for message, _ in failures]
        self._learn_from(failures)

    def _send(self, producer: Producer, messages: list[Message]) -> list[tuple[Message, Exception]]:
        """Returns the messages that were not acknowledged, each with its cause."""
        futures, cause = [], errors.KafkaTimeoutError("the broker did not acknowledge it in time")
        unsent: list[tuple[Message, Exception]] = []
        for index, message in enumerate(messages):
            self._fit(message)
            try:
                futures.append(producer.send(message.topic, message.value, message.key, message.headers))
            except errors.KafkaError as error:
                unsent = [(message, error), *((later, cause) for later in messages[index + 1 :])]
                break
            if futures[-1].failed():
                unsent = [(later, cause) for later in messages[index + 1 :]]
                break
        with suppress(errors.KafkaError):  # `flush` says nothing of failed sends; only the futures do
            producer.flush(self._settings.timeout_seconds)
        sent = zip(messages, futures, strict=False)
        return [(m, future.exception or cause) for m, future in sent if not future.succeeded()] + unsent

    def _learn_from(self, failures: list[tuple[Message, Exception]]) -> None:
        """Raises `Outage`, unless smaller messages might get through."""
        too_large = [message for message, error in failures if isinstance(error, _TOO_LARGE)]
        for message in too_large:
            if not message.can_shorten():
                raise PustreamError(
                    f"topic '{message.topic}' refuses even {message.size()} bytes: raise max.message.bytes"
                )
            limit = min(message.size(), self._limit(message.topic))
            self._refused[message.topic] = int(limit), time.monotonic() + _LIMIT_SECONDS
        if failures and not too_large:
            message, error = min(
                failures, key=lambda failure: isinstance(failure[1], errors.KafkaTimeoutError)
            )
            with translated(f"write to topic '{message.topic}'"):
                raise error

    def _limit(self, topic: str) -> float:
        size, until = self._refused.get(topic, (0, -math.inf))
        return size if time.monotonic() < until else math.inf

    def _fit(self, message: Message) -> None:
        while self._refused and message.can_shorten() and message.size() >= self._limit(message.topic):
            self._warnings.warning(
                time.monotonic(),
                "Shortened a message too large for '%s' (%d bytes)",
                message.topic,
                message.size(),
            )
            self._metrics.messages_shortened.inc(not message.shortened)
            message.shorten()


class TransactionalSink(Sink):
    """Exactly once: a batch's messages and offsets are committed together, or not at all."""

    def __init__(self, settings: KafkaSettings, metrics: Metrics) -> None:
        super().__init__(settings, metrics)
        self._id = f"{settings.group_id}-{settings.instance_id or uuid.uuid4().hex}"
        self._in_doubt: Batch | None = None

    def _open(self, **fixed: Any) -> Producer:
        producer = super()._open(transactional_id=self._id)
        try:
            with translated("start transactions"):
                producer.init_transactions()  # also ends the transaction that its predecessor left open
        except PustreamError:
            producer.abandon()
            raise
        return producer

    def _attempt(self, messages: list[Message], batch: Batch, source: Source) -> None:
        producer = self.connect()
        if self._in_doubt is batch and source.has_committed(batch.ends):
            messages.clear()  # the commit went through, and only its confirmation was lost
            return
        producer.begin_transaction()
        if failures := self._send(producer, messages):
            self._learn_from(failures)
            return
        self._in_doubt = batch
        try:
            producer.commit_with(batch.ends, batch.membership, self._settings.timeout_seconds)
        except errors.CommitFailedError:
            # Readers wait behind an open transaction, so end it now.
            self.close()
            with suppress(Outage):
                self.connect()
            raise StartOver("the group rebalanced before a transaction was committed") from None
        self._in_doubt = None
        messages.clear()
