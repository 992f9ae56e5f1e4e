import os
import re
import subprocess
import sys
import unicodedata

import polars as pl
import pytest
from opencc import OpenCC

from ltr.demo.shop import generate_shop

MODEL = r"[A-Z]{2}-\d{4}[SX]?"


@pytest.fixture(scope="module")
def shop():
    return generate_shop("en")


@pytest.fixture(scope="module")
def judged(shop):
    return shop.judgments.join(shop.catalog, left_on="doc_id", right_on="id")


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize(("products", "queries"), [(150, 80), (1200, 900)])
def test_a_shop_has_the_size_asked_for_and_an_answer_to_every_query(language, products, queries):
    shop = generate_shop(language, products, queries, seed=3)
    assert shop.catalog.height == shop.catalog["id"].n_unique() == products
    assert shop.catalog["category"].n_unique() == 24
    assert (shop.catalog["cost"] < shop.catalog["price"]).all()
    assert shop.judgments["query"].n_unique() == queries
    assert not shop.judgments.select("query", "doc_id").is_duplicated().any()
    assert set(shop.judgments["grade"]) == {1, 2, 3}
    assert set(shop.judgments["doc_id"]) <= set(shop.catalog["id"])


def test_a_seed_gives_the_same_shop_in_another_process():
    script = (
        "from ltr.demo.shop import *; s = generate_shop('en', 150, 80); print(s.catalog.rows(), s.judgments.rows())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "1"})
    here = generate_shop("en", 150, 80)
    assert printed.decode().strip() == f"{here.catalog.rows()} {here.judgments.rows()}"
    assert not here.catalog.equals(generate_shop("en", 150, 80, seed=1).catalog)


def test_only_phones_and_their_cases_lack_a_model_number_of_their_own(shop):
    catalog = shop.catalog.with_columns(model=pl.col("title").str.extract(MODEL, 0))
    assert catalog["model"].drop_nulls().is_unique().all()
    assert set(catalog.filter(pl.col("model").is_null())["category"]) == {"Phone", "Phone Case"}


def test_a_model_number_in_any_spelling_puts_its_product_above_the_near_misses(judged):
    separators = set()
    for (query,), rows in judged.group_by("query"):
        if typed := re.search(r"\b([A-Z]{2})([- ]?)(\d{4}[SX]?)\b", query.upper()):
            best, *others = rows.sort("grade", descending=True).iter_rows(named=True)
            assert f"{typed[1]}-{typed[3]} " in best["title"]
            assert best["grade"] == (3 if best["stock"] else 2)
            assert all(other["grade"] == 1 and f"{typed[1]}-{typed[3][:2]}" in other["title"] for other in others)
            separators.add(typed[2])
    assert separators == {"-", " ", ""}


def test_a_laptop_sleeve_is_not_a_laptop(shop, judged):
    assert set(judged.filter(query="laptop")["doc_id"]) == set(shop.catalog.filter(category="Laptop")["id"])


def test_a_case_for_another_phone_is_of_no_use(judged):
    cases = judged.filter(pl.col("query").str.contains(r"^(nova|orbit|wren) .* phone case$"))
    assert cases.height
    for query, title in cases.select("query", "title").iter_rows():
        assert f"for {query.removesuffix(' phone case')}," in title.lower()


def test_quality_orders_products_that_fit_equally(judged):
    fitting = judged.filter(pl.col("query") == pl.col("category").str.to_lowercase())
    assert set(fitting.filter(stock=0)["grade"]) == {1}
    assert set(fitting.filter(pl.col("title").str.contains("Hot Sale"))["grade"]) == {1}
    assert set(fitting.filter(pl.col("rating") > 4.5, pl.col("reviews") > 100, pl.col("stock") > 0)["grade"]) == {3}


def test_the_wrong_brand_never_outranks_the_right_one(judged):
    rows = judged.filter(pl.col("query").str.starts_with("norvane "))
    assert set(rows.filter(pl.col("brand") != "Norvane")["grade"]) == {1}
    assert set(rows.filter(brand="Norvane")["grade"]) == {1, 2, 3}


def test_a_few_chinese_queries_are_traditional_or_full_width():
    queries = generate_shop("zh").judgments["query"].unique()
    simplified = OpenCC("t2s")
    assert 10 < sum(simplified.convert(query) != query for query in queries) < 90
    assert 10 < sum(unicodedata.normalize("NFKC", query) != query for query in queries) < 90


@pytest.mark.parametrize(("size", "named"), [({"products": 10}, "products"), ({"queries": 10**6}, "queries")])
def test_an_impossible_size_is_refused(size, named):
    with pytest.raises(ValueError, match=f"{named} must be between"):
        generate_shop("en", **size)
