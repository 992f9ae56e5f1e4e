"""What the workspace that trains does for its replicas. With none, each of these is nothing."""

from dataclasses import dataclass
from datetime import datetime

from ltr.features.events.shipping.collecting import collect, expire_on_cluster, forget_on_cluster
from ltr.workspace import Workspace


class NoReplicas:
    def tell(self) -> None:
        """Of a change to what is live."""

    def collect(self) -> int:
        """Take their events into the log, and return how many searches were new."""
        return 0

    def forget(self, user_id: str) -> int:
        """Return how many searches were erased."""
        return 0

    def expire(self, moment: datetime) -> None:
        """Erase their events from before then."""


@dataclass(frozen=True)
class Replicas:
    workspace: Workspace

    def tell(self) -> None:
        from ltr.training.tracking.publishing import announce  # MLflow takes seconds to import

        announce(self.workspace)

    def collect(self) -> int:
        return collect(self.workspace)

    def forget(self, user_id: str) -> int:
        return forget_on_cluster(self.workspace, user_id)

    def expire(self, moment: datetime) -> None:
        expire_on_cluster(self.workspace, moment)


def replicas_of(workspace: Workspace) -> Replicas | NoReplicas:
    return Replicas(workspace) if workspace.settings.cluster.publish else NoReplicas()
