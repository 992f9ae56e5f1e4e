"""Shops' exports, written here in each one's layout."""

import csv
import io

import pytest

import ltr
from ltr.errors import InputError

SHOPIFY = """\
Handle,Title,Body (HTML),Vendor,Product Category,Tags,Published,Option1 Name,Option1 Value,Option2 Name,Option2 Value,\
Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,Cost per item,\
Image Src,Status
tee,Linen tee,<p>A light top</p>,Acme,Clothing > Tops,"Summer, Gold",true,Size,Small,Color,Red,T-S,shopify,0,deny,15,3,\
https://img.example/tee.jpg,active
tee,,,,,,,,Large,,Red,T-L,shopify,4,deny,20,3,,
tee,,,,,,,,Large,,Blue,T-LB,shopify,4,deny,22.5,3,,
tee,,,,,,,,,,,,,,,,,https://img.example/tee-back.jpg,
mug,Stone mug,Holds tea,Zed,Home > Kitchen,Gold,TRUE,Title,Default Title,,,,,0,deny,8,1,https://img.example/mug.jpg,active
cape,Secret cape,Soon,Acme,Clothing > Capes,,false,Title,Default Title,,,,,,,99,1,,active
hat,Secret hat,Soon,Acme,Clothing > Hats,,true,Title,Default Title,,,,,,,99,1,,draft
"""
TODAYS_SHOPIFY = {
    "Handle": "URL handle",
    "Body (HTML)": "Description",
    "Published": "Published on online store",
    "Variant Price": "Price",
    "Variant SKU": "SKU",
    "Variant Inventory Tracker": "Inventory tracker",
    "Variant Inventory Qty": "Inventory quantity",
    "Variant Inventory Policy": "Continue selling when out of stock",
    "Image Src": "Product image URL",
}
WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,Visibility in catalog,Description,Date sale price ends,In stock?,Sale price,Regular price,\
Categories,Tags,Images,Parent,Attribute 1 name,Attribute 1 value(s),Attribute 1 visible,Attribute 2 name,\
Attribute 2 value(s),Attribute 2 visible
2,variation,T-S,Linen tee - Small,1,visible,,,0,,15,,,,id:1,Size,Small,,Color,Red,
1,variable,T,Linen tee,1,visible,A light\\ntop,,1,,,"Clothing > Tops, Odds\\, ends","Summer, Gold",\
"https://img.example/tee.jpg, https://img.example/b.jpg",,Size,"Small, Large, Huge",1,Color,"Red, Blue",1
3,variation,T-L,Linen tee - Large,1,visible,,,1,20,30,,,,T,Size,Large,,Color,,
4,variation,T-H,Linen tee - Huge,0,visible,,,1,,1,,,,T,Size,Huge,,Color,Red,
5,simple,M,Stone mug,1,visible,Holds tea,2020-01-31,1,2,8,Home > Kitchen,Gold,https://img.example/mug.jpg,,Margin,High,0,,,
6,simple,C,Secret cape,'-1,visible,Soon,,1,,99,Clothing > Capes,,,,,,,,,
7,simple,H,Secret hat,1,hidden,Soon,,1,,99,Clothing > Hats,,,,,,,,,
"""
CHINESE_WOOCOMMERCE = {
    "Type": "类型",
    "Name": "名称",
    "Published": "已发布",
    "Visibility in catalog": "在列表页可见",
    "Regular price": "常规售价",
    "Parent": "父级",
    "Attribute 1 name": "属性 1 名称",
    "Attribute 1 value(s)": "属性 1 值",
    "Attribute 1 visible": "属性 1 可见",
}
ITEM = """<item><g:id>{}</g:id><g:item_group_id>{}</g:item_group_id><title>{}</title><link>https://shop.example/p</link>
<description><![CDATA[A <b>light</b> top]]></description><g:image_link>https://img.example/{}.jpg</g:image_link>
<g:price>{} EUR</g:price><g:availability>{}</g:availability><g:product_type>{}</g:product_type>
<g:custom_label_0>clearance</g:custom_label_0><g:shipping><g:price>4 EUR</g:price></g:shipping>{}</item>"""
MERCHANT = (
    '<?xml version="1.0" encoding="utf-8"?>\n<rss xmlns:g="http://base.google.com/ns/1.0"><channel><title>Shop</title>'
    + ITEM.format("T-S", "007", "Linen tee", "tee", 15, "out_of_stock", "Clothing &gt; Tops", "<g:size>Small</g:size>")
    + ITEM.format("T-L", "007", "Linen tee", "l", 30, "in stock", "Clothing &gt; Tops", "{sale}<g:size>Large</g:size>")
    + ITEM.format("M", "", "Stone mug", "mug", 8, "in stock", "Home &gt; Kitchen", "")
    + "</channel></rss>"
).replace("{sale}", "<g:sale_price>20.00 EUR</g:sale_price>")


def renamed(export, names):
    header, rows = export.split("\n", 1)
    return ",".join(names.get(name, name) for name in header.split(",")) + "\n" + rows


def as_a_spreadsheet_saves_it(export):
    saved = io.StringIO()
    csv.writer(saved, delimiter=";").writerows(csv.reader(io.StringIO(export.replace("22.5", '"22,5"'))))
    return "\ufeffProducts, May\r\n\r\n" + saved.getvalue().replace("Handle", "HANDLE")


EXPORTS = {
    "shopify": (SHOPIFY, "tee", "Category"),
    "today's shopify": (renamed(SHOPIFY, TODAYS_SHOPIFY), "tee", "Category"),
    "shopify by a spreadsheet": (as_a_spreadsheet_saves_it(SHOPIFY), "tee", "Category"),
    "woocommerce": (WOOCOMMERCE, "1", "Categories"),
    "chinese woocommerce": (renamed(WOOCOMMERCE, CHINESE_WOOCOMMERCE), "1", "Categories"),
    "merchant": (MERCHANT, "007", "product_type"),
}


def indexed(folder, export, **options):
    (folder / "export").write_text(export, encoding="utf-8")
    pipeline = ltr.Pipeline(folder)
    pipeline.init(folder / "export", **options)
    pipeline.configure(models={"encoder": "", "cross_encoder": ""})
    pipeline.index()
    return pipeline


def ids(pipeline, query="", **options):
    return sorted(hit["id"] for hit in ltr.load(pipeline.folder).search(query, **options)["hits"])


@pytest.mark.parametrize(("export", "tee", "category"), EXPORTS.values(), ids=EXPORTS)
def test_an_export_needs_no_edit_to_give_products_with_variants(tmp_path, export, tee, category):
    pipeline = indexed(tmp_path, export)
    spelt = str.lower if export is MERCHANT else str
    assert len(ids(pipeline)) == 2
    assert ids(pipeline, "secret") == ids(pipeline, "clearance") == ids(pipeline, "img") == []
    assert ids(pipeline, filters={spelt("Size"): "large"}) == ids(pipeline, filters={category: "Clothing"}) == [tee]

    reply = ltr.load(tmp_path).search("", sort=f"-{spelt('Price')}", facets=[category])
    fields = [{name.lower(): value for name, value in hit["fields"].items()} for hit in reply["hits"]]
    assert [each["price"] for each in fields] == [20, 8]  # the small one is cheaper, but sold out
    assert fields[0].get("image", fields[0].get("image_link")) == "https://img.example/tee.jpg"
    assert fields[0]["link"] in ("/products/tee", "/?p=1", "https://shop.example/p")
    small, large, *_ = fields[0]["variants"]
    assert (small["options"][spelt("Size")], small["in_stock"], large["price"]) == ("Small", False, 20)
    assert fields[1]["variants"] is None
    assert {"value": "Clothing > Tops", "count": 1, "parent": "Clothing"} in reply["facets"][category]
    assert reply["hits"][0]["snippet"].split() == ["A", "light", "top"]
    assert ids(pipeline, "T-L")[0] == tee


def test_woocommerces_lists_and_attributes(tmp_path):
    pipeline = indexed(tmp_path, WOOCOMMERCE)
    assert ids(pipeline, filters={"Tags": "Gold"}) == ["1", "5"]
    assert ids(pipeline, filters={"Categories": "Odds, ends", "Color": "Blue"}) == ["1"]
    assert ids(pipeline, filters={"Size": "Huge"}) == []  # that variation is off
    assert "Margin" not in pipeline.workspace.settings.catalog.columns


def test_a_later_export_may_lose_an_option_and_withdraw_a_product(tmp_path):
    pipeline = indexed(tmp_path, SHOPIFY)
    (tmp_path / "news.csv").write_text(SHOPIFY.replace("TRUE", "FALSE"))
    pipeline.index(tmp_path / "news.csv")
    assert ids(pipeline) == ["tee"]
    (tmp_path / "export").write_text(SHOPIFY.replace("Color,Red", "Fit,Red").replace("draft", "active"))
    pipeline.index(confirm=True)
    assert (ids(pipeline), ids(pipeline, filters={"Color": "Red"})) == (["hat", "tee"], [])


def test_variants_can_be_edited_as_they_are_returned(tmp_path):
    pipeline = indexed(tmp_path, SHOPIFY)
    variants = [{"id": "M-1", "options": {"Size": "Tall"}, "price": 9.5}]
    ltr.load(tmp_path).edit(patch={"mug": {"Variants": variants}})
    pipeline.index()
    assert ltr.load(tmp_path).document("mug")["fields"]["Variants"] == variants


def test_another_id_keeps_each_row_as_a_document(tmp_path):
    rows = "id,sku,item_group_id,title,link,price\n1,a,g,Red tee,https://s.example/1,5\n2,b,g,Blue tee,https://s.example/2,5"
    assert ids(indexed(tmp_path, rows, id_column="sku")) == ["a", "b"]


@pytest.mark.parametrize(
    ("export", "said"),
    [
        (SHOPIFY.replace("22.5", "cheap"), r"line 4: Variant Price 'cheap'"),
        (SHOPIFY.replace("\nmug,", "\n,"), "line 6: Handle is blank"),
        (SHOPIFY.replace("active", "draft"), "no published product"),
        (WOOCOMMERCE.replace("id:1", "id:9"), "line 2: this variation's parent, 'id:9'"),
        (MERCHANT.replace("</channel>", ""), "not valid XML"),
        (MERCHANT.replace("<rss", '<!DOCTYPE rss [<!ENTITY a "aaa">]><rss'), "entities"),
        ('<?xml version="1.0"?><products/>', "no <item>"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(tmp_path, export, said):
    with pytest.raises(InputError, match=said):
        indexed(tmp_path, export)


def test_any_catalog_returns_its_link_image_and_price_and_splits_its_tags(tmp_path):
    rows = (
        "id,title,price,url,image_url,admin_url,tags,brand\n1,Oak table,80,https://s.example/1,https://i.example/1.png,"
    )
    rows += 'https://s.example/edit,"oak, 1,000 uses，实木","Smith, Jones"'
    indexed(tmp_path, rows)
    searcher = ltr.load(tmp_path)
    assert list(searcher.search("table")["hits"][0]["fields"]) == ["title", "price", "url", "image_url"]
    fields = searcher.document("1")["fields"]
    assert (fields["tags"], fields["brand"]) == (["oak", "1,000 uses", "实木"], ["Smith, Jones"])


@pytest.mark.parametrize(
    ("row", "title"),
    [(r'"1","3.125\" fan, \"quiet\""', '3.125" fan, "quiet"'), (r'"1","Fan in C:\dir\"', "Fan in C:\\dir\\")],
)
def test_a_backslash_escapes_a_quote_only_where_the_file_needs_it(tmp_path, row, title):
    indexed(tmp_path, f'"id","title"\n{row}\n')
    assert ltr.load(tmp_path).document("1")["fields"]["title"] == title


@pytest.mark.parametrize(
    ("name", "products", "filters", "count"),
    [
        ("shopify-jewellery.csv", 20, {"Tags": "Gold"}, 11),
        ("shopify-apparel.csv", 20, {"Size": "Large"}, 1),
        ("woocommerce.csv", 14, {"Categories": "Clothing > Hoodies"}, 2),
    ],
)
def test_the_makers_sample_exports(tmp_path, public_data, name, products, filters, count):
    pipeline = indexed(tmp_path, (public_data / "formats" / "shops" / name).read_text(encoding="utf-8"))
    assert (len(ids(pipeline, limit=99)), len(ids(pipeline, limit=99, filters=filters))) == (products, count)


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("Handle,Title,Option1 Name,Option1 Value,Variant Price\ntee,Tee,Size,Small,5", "variant rows, but not"),
        ("Handle,Title,Published\ntee,Tee,false", "Published, which only a whole export"),
        ("Handle,Title,Price\nDRAFT,Secret,5", "has not published"),
    ],
)
def test_part_of_an_export_can_neither_blank_a_product_nor_publish_one(tmp_path, rows, said):
    pipeline = indexed(tmp_path, SHOPIFY)
    draft = min({row["Handle"] for row in csv.DictReader(io.StringIO(SHOPIFY))} - set(ids(pipeline)))
    before = ltr.load(tmp_path).document("tee")["fields"]
    (tmp_path / "prices.csv").write_text(rows.replace("DRAFT", draft))
    with pytest.raises(InputError, match=said):
        pipeline.index(tmp_path / "prices.csv")
    (tmp_path / "prices.csv").write_text("Handle,Price\ntee,5")
    pipeline.index(tmp_path / "prices.csv")
    assert ltr.load(tmp_path).document("tee")["fields"] == before | {"Price": 5}


def test_a_table_with_a_feeds_columns_but_its_own_words_is_read_as_it_is(tmp_path):
    rows = "id,title,link,price,availability,sku,customer_rating\n1,Oak table,https://s.example/1,80,sold out,T-1,4"
    indexed(tmp_path, rows)
    fields = ltr.load(tmp_path).document("1")["fields"]
    assert (fields["availability"], fields["sku"], fields["customer_rating"]) == (["sold out"], ["T-1"], 4)
