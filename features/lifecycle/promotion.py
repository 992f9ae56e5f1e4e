"""Making another model live, together with the index that it needs."""

from ltr.errors import InputError
from ltr.features.lifecycle.models import model_folder, model_problem
from ltr.index.build.switching import index_for
from ltr.releases import promote, promote_over, read_release, roll_back, why_held_back
from ltr.workspace import Folder, Workspace

BY_HAND = "promoted by hand"  # a move's reason, which earlier versions stored too


def promote_by_hand(workspace: Workspace, model: str) -> None:
    model_folder(workspace, model)
    with index_for(workspace, model) as index:
        if problem := model_problem(workspace, model, index):
            raise InputError(f"Not promoted: {problem}.")
        promote(workspace, model, BY_HAND, index)


def promote_by_gate(workspace: Workspace, model: str, reason: str, rival: str | None) -> str | None:
    """Returns why not, if a person has stepped in since `rival` was live."""
    if held_back := why_held_back(read_release(workspace), rival):
        return held_back
    with index_for(workspace, model) as index:
        return promote_over(workspace, model, reason, rival, index)


def roll_back_release(workspace: Folder) -> str | None:
    """Returns the model that is live now. The documents stay as they are."""
    with index_for(workspace, read_release(workspace).earlier_model) as index:
        return roll_back(workspace, index)
