"""Pykka actors without a thread each. Only this module touches what is private to Pykka."""

from typing import Any

import pykka
from pykka._envelope import Envelope

from actors.runtime.dispatcher import NEVER, Dispatcher


class Mailbox:
    """An actor's inbox and its "stopped" flag. Pykka's own take kilobytes for each actor."""

    __slots__ = ("actor", "dispatcher")

    dispatcher: Dispatcher

    def __init__(self) -> None:
        self.actor: PooledActor | None = None

    def put(self, envelope: Envelope[Any], /) -> None:
        self.dispatcher.post(self.deliver, envelope)

    def deliver(self, envelope: Envelope[Any]) -> None:
        if self.actor is not None:
            self.actor._take(envelope)
        elif envelope.reply_to is not None:
            error = pykka.ActorDeadError("it stopped before handling the message")
            envelope.reply_to.set_exception((type(error), error, None))

    def ring(self) -> None:
        """A timer has run out, though perhaps one that the actor has replaced since."""
        if (actor := self.actor) is not None and actor._timer_at <= self.dispatcher.last_turn:
            actor._timer_at = NEVER
            try:
                actor.on_timer()
            except Exception as error:
                actor.terminate(error)

    def is_set(self) -> bool:
        return self.actor is None


class PooledActor(pykka.Actor):
    """A Pykka actor that runs on a dispatcher's thread.

    It is kept out of `ActorRegistry`, a list that makes each stop cost as much as there are actors.
    """

    actor_urn = "urn:actor:pooled"  # Only the registry would need a unique one.

    def __init__(self) -> None:
        self._timer_at = NEVER
        self._mailbox = self.actor_inbox = self.actor_stopped = self._create_actor_inbox()
        self._actor_ref = pykka.ActorRef(self)

    @staticmethod
    def _create_actor_inbox() -> Any:
        return Mailbox()

    @staticmethod
    def _create_future() -> pykka.Future[Any]:
        return pykka.ThreadingFuture()

    def _start_actor_loop(self) -> None:
        self._mailbox.actor = self
        try:
            self.on_start()
        except Exception as error:
            self.terminate(error)

    def _take(self, envelope: Envelope[Any]) -> None:
        try:
            reply = self._handle_receive(envelope.message)
        except Exception as error:
            if envelope.reply_to is not None:
                envelope.reply_to.set_exception()
            self.terminate(error)
        else:
            if envelope.reply_to is not None:
                envelope.reply_to.set(reply)

    def _stop(self) -> None:
        self.terminate(None)

    def run_on(self, dispatcher: Dispatcher) -> None:
        """Runs `on_start` at once."""
        self._mailbox.dispatcher = dispatcher
        self._start_actor_loop()

    def set_timer(self, when: float) -> None:
        """An actor has one timer, which this replaces."""
        if when != self._timer_at:
            self._timer_at = when
            if when != NEVER:
                self._mailbox.dispatcher.post_at(when, Mailbox.ring, self._mailbox)

    def on_timer(self) -> None:
        raise NotImplementedError

    def close_mailbox(self) -> None:
        self._mailbox.actor = None

    def terminate(self, error: Exception | None) -> None:
        """Called when it is asked to stop, or has raised. It must close the mailbox."""
        raise NotImplementedError


def tell(ref: pykka.ActorRef[Any], message: object) -> None:
    """Drops a message to a dead actor: its parent gives the replacement all that it needs."""
    try:  # noqa: SIM105 - `suppress` would cost more than the message.
        ref.tell(message)
    except pykka.ActorDeadError:
        pass
