import subprocess
import sys

# In a process of its own, since other tests have loaded every loop into this one.
SCRIPT = """
import gc, sys
import numba, ltr
from ltr.serving.worker import warm_up

def loaded():
    loops = (each for each in gc.get_objects() if isinstance(each, numba.core.dispatcher.Dispatcher))
    return {(loop.__name__, str(kinds)) for loop in loops for kinds in loop.signatures}

warm_up(engine := ltr.load(sys.argv[1]))
ready = loaded()
for query in ("quiet fan for room 12", "kettle -steel", '"steel kettle"', "RTX-4090", "ketle", "水壶", "", "?", "zzqq"):
    for options in ({}, {"facets": ["brand"], "filters": {"brand": "x"}}, {"sort": "price"}, {"offset": 200}):
        engine.search(query, user_id="u1", **options)
    engine.rerank(query, [hit["id"] for hit in engine.search("fan", limit=1)["hits"]], user_id="u1")
print(sorted(loaded() - ready))
"""


def test_no_search_waits_for_a_loop_to_be_compiled(trained_shop, copy_of):
    done = subprocess.run([sys.executable, "-c", SCRIPT, copy_of(trained_shop).root], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
