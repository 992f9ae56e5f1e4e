import pytest

from ltr.features.events.ingest.ingest import ingest


@pytest.fixture
def workspace(make_workspace):
    return make_workspace(["red lamp", "blue lamp", "green lamp"])


@pytest.fixture
def write_log(workspace):
    """write_log(name, (search, time, user, session), ...): three results each, the first clicked."""

    def write(name, *searches):
        rows = [
            f"{search},{time},lamp,{doc},{doc + 1},{int(doc == 0)},{user},{session}"
            for search, time, user, session in searches
            for doc in range(3)
        ]
        (path := workspace.root / name).parent.mkdir(exist_ok=True)
        path.write_text("\n".join(["search_id,timestamp,query,doc_id,position,clicked,user_id,session_id", *rows]))
        return path

    return write


@pytest.fixture
def add_log(workspace, write_log):
    return lambda *searches: ingest(workspace, [write_log("export.csv", *searches)])
