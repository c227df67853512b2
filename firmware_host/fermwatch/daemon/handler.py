"""Answers users' commands and queries. A command that is refused changes nothing."""

import logging
import time
from collections import Counter, deque
from functools import partial
from typing import Any

from fermwatch.contract.commands import COMMANDS, CONTROLS, AlarmCommand, Command, SetMode
from fermwatch.contract.messages import Reply
from fermwatch.contract.queries import QUERIES, NodeQuery, Query
from fermwatch.contract.requests import MAX_AGE, REPEATED, Request, read_args, read_request
from fermwatch.contract.topics import CONTROL, QUERY
from fermwatch.daemon.commands import load_handlers
from fermwatch.daemon.commands.call import Call, find_vessel, look_up_first, obey
from fermwatch.daemon.mailbox import Post
from fermwatch.daemon.node import Node
from fermwatch.daemon.queries import QueryThread, look_up
from fermwatch_device.acquisition import Acquisition
from fermwatch_device.durations import MINUTE, spoken

log = logging.getLogger(__name__)
REMEMBER = 10 * MINUTE  # for which a request's id may not come again
USER_QUOTA, NODE_QUOTA = 2000, 20_000  # commands that are obeyed in that time
RECENT_IDS = 5000  # of commands that were refused or are under way
LOGGED_REFUSALS = 20  # in a minute, so that a flood does not crowd alarms out of the log
MAX_USER, LOGGED_CAUSE = 64, 200  # characters
NOT_STORED = "This is in force, but it could not be stored, and a restart would undo it"


class CommandHandler:
    def __init__(self, node: Node, acquisition: Acquisition, post: Post) -> None:
        self._node, self._acquisition, self._post = node, acquisition, post
        # Commands have a thread of their own, so that they never wait behind a long query.
        self.queries, self.look_ups = (QueryThread(node.store.folder, post) for _ in range(2))
        self._recent: dict[str, float] = {}
        self._refusals_logged_at: deque[float] = deque(maxlen=LOGGED_REFUSALS)
        load_handlers()

    def stop(self) -> None:
        self.queries.stop()
        self.look_ups.stop()

    def handle(self, channel: str, user: str, payload: bytes, retained: bool) -> None:
        if not payload or not 0 < len(user) <= MAX_USER:  # an empty one only clears a retained one
            return
        request = None
        try:
            request = read_request(payload)
            if retained:
                raise ValueError("A retained request is ignored: send it without the retain flag")
            if channel == QUERY:
                self._query(request, user)
            else:
                self._command(request, user, channel)
        except ValueError as error:
            self._refuse(user, request.id if request else None, str(error))

    def _query(self, request: Request, user: str) -> None:
        query: Query = read_args(request, QUERIES)
        if query.vessel is not None or not isinstance(query, NodeQuery):
            find_vessel(self._node, query.vessel)
        self.queries.run(
            partial(look_up, query, self._node.now().wall),
            partial(self._tell, user, request.id, True, ""),
            partial(self._tell, user, request.id, False),
        )

    def _command(self, request: Request, user: str, channel: str) -> None:
        age = self._node.now().wall - request.ts.timestamp()
        if self._node.timeline.ok and abs(age) > MAX_AGE:
            raise ValueError(
                f"Too old, or a clock is wrong: it is {spoken(abs(age))} from the node's time"
            )
        command: Command = read_args(request, CONTROLS if channel == CONTROL else COMMANDS)
        if channel == CONTROL and not self._node.timeline.ok:
            self._check_without_clock(request)
        self._admit(command, user, request.id)
        if channel == CONTROL:
            self._node.saved.last_control = request.ts.timestamp()
        call = Call(self._node, self._acquisition, self._post, user, request.id, self._finish)
        if isinstance(command, AlarmCommand | SetMode):  # an ack or "off" must not wait
            self._obey(command, call, None)
            return
        # The others keep their order, and go on without the history if it cannot be read.
        self.look_ups.run(
            look_up_first(command, call),
            partial(self._obey, command, call),
            lambda _cause: self._obey(command, call, None),
        )

    def _check_without_clock(self, request: Request) -> None:
        """With no clock to tell a request's age, one that is sent again is known by its order."""
        if request.ts.timestamp() <= self._node.saved.last_control:
            raise ValueError("The node's clock is not set, and it has obeyed a later request")

    def _admit(self, command: Command, user: str, name: str) -> None:
        """Refusals are not counted: they cost nothing, and so can lock nobody out."""
        saved, now, key = self._node.saved, self._node.now(), f"{user}/{name}"
        oldest = now.steady - REMEMBER * now.speed
        if saved.requests and next(iter(saved.requests.values())) < oldest:
            saved.requests = {key: time for key, time in saved.requests.items() if time >= oldest}
        if key in saved.requests or self._recent.get(key, oldest) > oldest:
            raise ValueError(REPEATED)
        if len(saved.requests) >= USER_QUOTA:
            if Counter(key.partition("/")[0] for key in saved.requests)[user] >= USER_QUOTA:
                raise ValueError(f"A user may give {USER_QUOTA} commands in {spoken(REMEMBER)}")
            if len(saved.requests) >= NODE_QUOTA and not isinstance(command, AlarmCommand):
                raise ValueError(f"A node takes {NODE_QUOTA} commands in {spoken(REMEMBER)}")
        self._recent[key] = now.steady
        if len(self._recent) > RECENT_IDS:
            del self._recent[next(iter(self._recent))]

    def _obey(self, command: Command, call: Call, found: Any) -> None:
        try:
            obey(command, call, found)
        except ValueError as error:
            call.refuse(str(error))
        except Exception as error:
            self._node.report_fault(
                f"The command {type(command).__name__}", error, self._node.now()
            )
            call.refuse("An error in the node cut this short. Look whether it took effect")

    def _finish(self, call: Call, ok: bool, message: str, result: Any, recorded: bool) -> None:
        if not ok:
            self._refuse(call.user, call.id, message)
        elif not recorded:
            self._tell(call.user, call.id, True, message, result)
        else:
            self._store_and_answer(call, message, result)

    def _store_and_answer(self, call: Call, message: str, result: Any) -> None:
        node, now, user = self._node, self._node.now(), call.user
        node.saved.requests[f"{user}/{call.id}"] = now.steady
        if node.flush(now, sync=True):
            reply = Reply(ts=now.ts, user=user, id=call.id, ok=True, message=message, result=result)
            node.flush(now, reply)
        else:
            self._tell(user, call.id, False, f"{message}. {NOT_STORED}", result)

    def _refuse(self, user: str, name: str | None, cause: str) -> None:
        logged_at, now = self._refusals_logged_at, time.monotonic()
        if len(logged_at) < LOGGED_REFUSALS or now - logged_at[0] > MINUTE:
            logged_at.append(now)
            log.info("Refused a request from %r: %r", user, cause[:LOGGED_CAUSE])
        self._tell(user, name, False, cause)

    def _tell(
        self, user: str, name: str | None, ok: bool, message: str, result: Any = None
    ) -> None:
        """An answer that is not stored, so that no flood of requests can fill the disk."""
        ts = self._node.now().ts
        self._node.outbox.tell(
            Reply(ts=ts, user=user, id=name, ok=ok, message=message, result=result)
        )
