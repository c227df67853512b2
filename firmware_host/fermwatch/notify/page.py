"""A page, and the record of those that have been sent."""

from msgspec import Struct

from fermwatch.contract.messages import Priority


class Page(Struct, frozen=True):
    """A newer page on the same `subject` takes the place of one that is still waiting."""

    subject: str  # an alarm's topic from its node's name on, or the name of an outage
    priority: Priority
    title: str
    body: str
    good_news: bool = False
    escalated: bool = False
    vessels: tuple[str, ...] = ()  # those that it concerns, as "node/vessel"; none means all
    outage: bool = False


class PagingRecord(Struct):
    """What must outlast a restart, so that nothing is paged twice."""

    alarms: dict[str, tuple[str, Priority]] = {}  # the `ts` and priority last paged, by subject
    over: dict[str, str] = {}  # by subject: the `ts` of a clearing that needs no further page
    nodes: set[str] = set()
    outages: set[str] = set()  # that have been paged
    acknowledged: set[str] = set()  # of those outages
    first_paged: dict[str, float] = {}  # by subject, in seconds since 1970
    escalated: set[str] = set()
