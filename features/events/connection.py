"""Where a server records its events and finds a visitor's past: the workspace's own log or, on a replica, elsewhere."""

from dataclasses import dataclass

from ltr.features.events.log import EventLog
from ltr.features.events.shipping.spool import Spool
from ltr.features.events.shipping.visits import ClusterVisits
from ltr.features.events.shown import Recorder
from ltr.ranking.context import Visits
from ltr.workspace import Workspace


@dataclass(frozen=True)
class EventConnection:
    recorder: Recorder
    visits: Visits


def connect_events(workspace: Workspace) -> EventConnection:
    if workspace.is_replica:
        return EventConnection(Spool(workspace.spool), ClusterVisits(workspace.settings.cluster))
    log = EventLog(workspace.events)
    return EventConnection(log.live, log.visitors)
