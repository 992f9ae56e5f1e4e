import random
import uuid
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ltr.errors import InputError
from ltr.files import parquet
from ltr.files.tables import read_each, read_table
from ltr.settings import FileSettings

LONG = "oak " * 10_000


@pytest.mark.parametrize(
    "cell", [LONG, [LONG], {"about": LONG}, [{"about": [LONG]}]], ids=["text", "list", "struct", "both"]
)
def test_a_text_that_is_stored_once_counts_each_time(tmp_path, monkeypatch, cell):
    monkeypatch.setattr(parquet, "ALWAYS_UNPACKED", 2**20)
    monkeypatch.setattr(parquet, "MAX_PACKING", 1)
    pq.write_table(pa.table({"cell": [cell] * 20}), path := tmp_path / "file")
    assert read_table(path).frame.height == 20
    pq.write_table(pa.table({"cell": [cell] * 30}), path, row_group_size=7)
    with pytest.raises(InputError, match="more than the limit of 1 MiB"):
        read_table(path)


def test_long_rows_come_in_smaller_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "PART_BYTES", 10 * len(LONG))
    pq.write_table(pa.table({"cell": [LONG] * 95}), path := tmp_path / "file")
    assert [table.frame.height for table in read_each(path, (), FileSettings(), 1000)] == [10] * 9 + [5]


@pytest.mark.parametrize(
    "write",
    [
        lambda table, path: pl.DataFrame(table).write_parquet(path, row_group_size=30_000),
        lambda table, path: pq.write_table(table, path, dictionary_pagesize_limit=2000, data_page_size=1000),
        lambda table, path: pq.write_table(table, path, use_dictionary=False, store_schema=False),
    ],
    ids=["polars", "a dictionary that fills up", "no dictionary"],
)
def test_measuring_a_file_refuses_none_that_can_be_read(tmp_path, write):
    draw, rows = random.Random(0), 70_000
    words = [uuid.UUID(int=draw.getrandbits(128)).hex[: 1 + number // 5000] for number in range(rows)]
    columns = {
        "a.b": pa.array(words, pa.large_string()),
        "kind": pa.array([word[0] for word in words]).dictionary_encode(),
        "tags": [[word, None] if number % 3 else None for number, word in enumerate(words)],
        "size": [{"unit": word, "width": 1} for word in words],
        "pairs": pa.array([[("colour", word)] for word in words], pa.map_(pa.string(), pa.string())),
        "price": [Decimal("1.5")] * rows,
        "blank": pa.nulls(rows, pa.string()),
    }
    write(pa.table(columns), path := tmp_path / "file")
    frame = read_table(path).frame
    assert frame["a.b"].to_list() == frame["size.unit"].to_list() == words


def test_a_databases_own_types_are_read_as_its_json_export_would_be(tmp_path):
    key, by_name = uuid.UUID(int=2**127 + 7), pa.map_(pa.string(), pa.float64())
    columns = {
        "id": pa.array([key.bytes, None], pa.uuid()),
        "parts": pa.ListArray.from_arrays([0, 1, 1], pa.array([key.bytes], pa.uuid())),
        "notes": pa.array(['{"a": 1}', None], pa.json_()),
        "size": pa.array([[("width", 1.5), ("depth", 2)], [("depth", 3)]], by_name),
        "offers": pa.array([[[("price", 4)]], None], pa.list_(by_name)),
    }
    pq.write_table(pa.table(columns), path := tmp_path / "file", store_schema=False)
    assert read_table(path).frame.to_dict(as_series=False) == {
        "id": [str(key), None],
        "parts": [[str(key)], []],
        "notes": ['{"a": 1}', None],
        "size.width": ["1.5", None],
        "size.depth": ["2", "3"],
        "offers.key": [["price"], None],
        "offers.value": [["4"], None],
    }
