"""Which columns `ltr init` opens to callers: those whose name has only words that visitors see.

A `name` is as `words_in` gives it.
"""

import re
from collections.abc import Sequence


def words_in(column: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column)).strip().lower()


def hint(english: str, chinese: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{english})s?\b|{chinese}")


def _whole(nouns: str, chinese: str, qualifiers: str = "") -> re.Pattern[str]:
    """At least one of the nouns, and beside them only words that leave it the document's own."""
    noun = rf"(?:(?:{nouns})(?:e?s)?(?![a-z])|{chinese}) ?"
    other = rf"(?:(?:{'|'.join(filter(None, [qualifiers, _OF_THE_DOCUMENT]))})s?(?![a-z])|{_OF_THE_DOCUMENT_ZH}) ?"
    return re.compile(rf"(?=(?>{other})*?{noun})(?>{noun}|{other})+")


_OF_THE_DOCUMENT = (
    "product|item|variant|listing|doc|document|article|page|movie|film|book|main|primary|sub|parent|original|display"
    r"|about|attribute|spec|option|detail|field|value|name|level|path|list|en|zh|cn|\d+"
)
_OF_THE_DOCUMENT_ZH = "商品|产品|文档|文章|电影|名称|名|主|子|[一二三]级|适用|所属"
_TITLE = _whole("title|name|headline|heading|caption|subject|question|product", "标题|名称|品名|片名|书名|问题|名")
_TEXT = _whole(
    "description|desc|body|text|content|summary|abstract|overview|detail|plot|synopsis|answer|caption|passage|excerpt"
    "|feature|bullet|tagline|about",
    "描述|简介|详情|正文|内容|摘要|介绍|卖点|答案|回答|剧情",
    "short|long|full|html|point|this|key",
)
_KEYWORD = _whole(
    "brand|manufacturer|maker|make|vendor|publisher|studio|category|categories|subcategory|subcategories|department"
    "|collection|section|topic|tag|keyword|genre|type|kind|class|format|series|family|model|sku|mpn|ean|upc|gtin|isbn"
    "|asin|barcode|colou?r|size|material|style|pattern|finish|fit|shape|flavou?r|scent|gender|season|occasion|room"
    "|platform|edition|version|condition|availability|available|in stock|on sale|featured|language|country|countries"
    "|origin|author|director|actor|cast|writer|artist|character|cuisine|ingredient|weight|width|height|length|depth"
    "|dimension|capacity|volume|voltage|power|warranty|currency",
    "品牌|厂商|出版社|分类|类目|类别|品类|类型|标签|关键词|系列|型号|颜色|尺码|尺寸|规格|材质|款式|风格|口味|性别|季节"
    "|平台|版本|语言|国家|产地|作者|导演|演员|主演|有货|重量|容量",
    "is|of|number|code|是否",
)
_DATE = _whole(
    "year|date|released?|published|publication|added|created|updated|modified|launch(?:ed)?",
    "年份|年|日期|上架|发布|上映|出版|更新|创建",
    "at|on|last|first|time|时间",
)
# By the whole name, since a dealer's or a floor price is as secret as a cost.
_NUMBER = _whole(
    "price|stock|discount|size|weight|width|height|length|depth|capacity|volume|duration|runtime|page|year",
    "价格?|库存|折扣|尺寸|尺码|重量|容量|时长|年份?",
    "sale|selling|retail|regular|current|final|unit|discounted|offer|special|amount|in|cent|usd|eur|gbp|cad|aud|cny|rmb"
    "|inr|jpy|chf|incl|excl|with|tax|vat|compare|at|screen|net|percent|count|quantity|release|k?g|lb|oz|[cm]?m|inch"
    "|inche|m?l|minute|second|销|零|售|市场|促销|活动|标|原|现|单|定|元|人民币",
)
_QUALITY = _whole(
    "rating|star|vote|review|popularity|view|like|download|citation",
    "评分|评价|评论|人气|热度|好评",
    "average|avg|mean|count|num|number|of|total|score|customer|user|imdb|tmdb|数|量|率|平均",
)
_IMAGE = _whole("image|img|thumbnail|thumb|picture|photo|poster|cover", "图片|主图|封面|海报", "url|link|src|链接|地址")
_LINK = _whole("link|url|permalink", "链接|网址", "canonical")
_PRICE = re.compile(r"price|(?<!评)价", re.IGNORECASE)
_FORMER_PRICE = re.compile(r"compare|original|was|old|原价|市场", re.IGNORECASE)
# Searching would confirm a guess at these, so they are stored for rules and keys alone.
_PERSONAL = re.compile(
    r"\b(?:buyer|purchaser|recipient|patient|employee|birth|birthday|dob|iban|swift|bank|coupon|voucher)s?\b"
    r"|^(?:customer|client|owner|user|tenant)(?: (?:first |last |full )?name| id)?$"
    r"|\b(?:(?:door|gate|access|alarm|promo|discount|pin|security|activation) code|licen[cs]e key|account number)s?$"
    r"|(?:\b(?:phone|tel|telephone|mobile|fax|contact|ip|token)s?"
    r"(?: (?:no|number|name|\d))?|电话|手机号?码?|收货地址|联系人|联系方式)$"
    r"|\b(?:customer|client|order|seller|delivery|shipping|billing|home|ip) (?:address|note|remark|comment|memo)s?\b"
    r"|^(?:status|visibility|状态)$"  # or a search for `draft` would list the drafts
    r"|买家|客户(?:姓?名|$)|收件人|出生|生日|银行|账号|优惠码|门禁"
)


def is_shown_title(name: str) -> bool:
    return bool(_TITLE.fullmatch(name))


def is_shown_text(name: str) -> bool:
    return bool(_TEXT.fullmatch(name))


def is_shown_keyword(name: str) -> bool:
    return bool(_KEYWORD.fullmatch(name))


def is_shown_date(name: str) -> bool:
    return bool(_DATE.fullmatch(name))


def is_shown_number(name: str) -> bool:
    return bool(_NUMBER.fullmatch(name))


def is_shown_quality(name: str) -> bool:
    return bool(_QUALITY.fullmatch(name))


def image_column(columns: Sequence[str]) -> str | None:
    return next((column for column in columns if _IMAGE.fullmatch(words_in(column))), None)


def link_column(columns: Sequence[str]) -> str | None:
    return next((column for column in columns if _LINK.fullmatch(words_in(column))), None)


def is_personal(name: str) -> bool:
    return bool(_PERSONAL.search(name))


def price_column(columns: Sequence[str]) -> str | None:
    """The one that `under $10` is about: the price with the plainest name."""
    prices = [column for column in columns if _PRICE.search(column) and not _FORMER_PRICE.search(column)]
    return min(prices, key=len, default=None)
