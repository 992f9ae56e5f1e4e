"""A generated shop: a catalog, shoppers' queries, and a grade for every product that suits each one.

Grades come from what a product is, never from the words of its listing. Text matching is therefore
misled as it is in a real shop: by accessories, stuffed titles, near-miss models and sold-out items.
"""

import itertools
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from importlib import resources
from random import Random
from typing import Literal

import polars as pl
from opencc import OpenCC
from pydantic import BaseModel

MIN_PRODUCTS = 150  # about six in a category; with fewer there is little to rank
MAX_PRODUCTS = 30_000  # model numbers run out soon after
STUFFED_SHARE = 0.08
SOLD_OUT_SHARE = 0.1
RESPELLED_SHARE = 0.08
CHEAP_PRICE_LEVEL = 0.35  # how far up its category's price range a cheap product may be
LATEST_RELEASE = date(2024, 12, 1)  # before any simulated search
CONSONANTS = "BCDFGHJKLMNPRSTVWXZ"
FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
_COLUMNS = (
    "title",
    "description",
    "brand",
    "category",
    "color",
    "price",
    "rating",
    "reviews",
    "stock",
    "released",
    "cost",
)

# How often each kind of query is drawn, until that kind runs out.
QUERY_MIX = {
    "category": 3,
    "synonym": 3,
    "need": 4,
    "brand": 4,
    "attribute": 4,
    "two attributes": 4,
    "phone model": 1,
    "model number": 1.5,
    "model number in words": 0.7,
}


@dataclass(frozen=True)
class Shop:
    """A generated catalog with complete judgments: a pair that is not listed has grade 0."""

    catalog: pl.DataFrame
    judgments: pl.DataFrame
    synonyms: list[list[str]]


class _Aisle(BaseModel, extra="forbid"):
    brands: list[str]
    colors: list[str]


class _Category(BaseModel, extra="forbid"):
    aisle: str
    line: Literal["makes", "fits"] | None = None  # named for a phone model, with no number of its own
    price: tuple[float, float]
    synonyms: list[str]
    options: list[list[str]]
    about: list[str]
    uses: dict[str, str]


class _Vocabulary(BaseModel, extra="forbid"):
    space: str
    price_ending: float
    title: str
    fitted_title: str
    cheap: list[str]
    model_queries: list[str]
    hype: list[str]
    closers: list[str]
    synonyms: list[list[str]]
    lines: dict[str, str]
    aisles: dict[str, _Aisle]
    categories: dict[str, _Category]


@dataclass(frozen=True)
class _Model:
    name: str
    family: str
    brand: str


@dataclass(frozen=True)
class _Product:
    title: str
    description: str
    brand: str
    category: str
    color: str
    price: float
    rating: float
    reviews: int
    stock: int
    released: date
    cost: float
    # The truth behind the listing, which stays out of the catalog.
    model: _Model
    options: tuple[str, ...]
    needs: tuple[str, ...]
    cheap: bool

    @property
    def facts(self) -> set[str]:
        facts = {self.brand, self.color, self.model.name, *self.options, *self.needs}
        return facts | {"cheap"} if self.cheap else facts

    @property
    def quality(self) -> int:
        """0 for a product that disappoints, 2 for a proven favourite, otherwise 1."""
        if not self.stock or self.rating < 3.6:
            return 0
        return 2 if self.rating >= 4.3 and self.reviews >= 40 else 1


@dataclass(frozen=True)
class _Intent:
    query: str
    category: str
    facts: tuple[str, ...] = ()  # what the shopper wants beyond the category
    family: str | None = None  # set when the shopper wants one product, by its model number
    substitutes: bool = True  # whether a favourite that misses one of the facts is of any use

    def grade(self, product: _Product) -> int:
        """Grades a product of the right category. Every other product is a 0."""
        missed = len(set(self.facts) - product.facts)
        if self.family:
            if missed:
                return 1 if product.model.family == self.family else 0
            # Whoever types a model number has chosen already, whatever the reviews say.
            return 3 if product.stock else 2
        if not missed:
            return 1 + product.quality
        is_substitute = self.substitutes and missed == 1 and product.quality == 2
        return 1 if is_substitute else 0


def generate_shop(language: Literal["en", "zh"], products: int = 1200, queries: int = 900, seed: int = 0) -> Shop:
    """Generates a shop of electronics and home goods. The same arguments always give the same shop."""
    if not MIN_PRODUCTS <= products <= MAX_PRODUCTS:
        raise ValueError(f"products must be between {MIN_PRODUCTS} and {MAX_PRODUCTS}, not {products}")
    source = resources.files("ltr.demo").joinpath(f"shop_{language}.toml")
    words = _Vocabulary.model_validate(tomllib.loads(source.read_text(encoding="utf-8")))
    rng = Random(seed)

    stocked = list(_products(words, products, rng))
    rng.shuffle(stocked)
    by_id = {f"P{number:05d}": product for number, product in enumerate(stocked, 1)}
    by_category = defaultdict(list)
    for doc_id, product in by_id.items():
        by_category[product.category].append((doc_id, product))

    intents = _respell(_intents(words, stocked, queries, rng), language, rng)
    graded = [
        (intent.query, doc_id, grade)
        for intent in intents
        for doc_id, product in by_category[intent.category]
        if (grade := intent.grade(product))
    ]
    fields = {name: [getattr(product, name) for product in stocked] for name in _COLUMNS}
    return Shop(
        catalog=pl.DataFrame({"id": list(by_id), **fields}),
        judgments=pl.DataFrame(graded, {"query": pl.String, "doc_id": pl.String, "grade": pl.Int64}, orient="row"),
        synonyms=words.synonyms,
    )


def _products(words: _Vocabulary, count: int, rng: Random) -> Iterator[_Product]:
    families = [f"{a}{b}-{series}" for a, b in itertools.permutations(CONSONANTS, 2) for series in range(10, 100)]
    rng.shuffle(families)
    for index, (name, category) in enumerate(words.categories.items()):
        size = len(range(index, count, len(words.categories)))
        titles = set()
        for model in itertools.islice(_models(words, category, size, families, rng), size):
            # Phones and cases share model names, so a title can repeat. A very large shop must allow it.
            for _ in range(10):
                product = _product(words, name, model, rng)
                if product.title not in titles:
                    break
            titles.add(product.title)
            yield _stuff_keywords(words, product, rng) if rng.random() < STUFFED_SHARE else product


def _models(words: _Vocabulary, category: _Category, size: int, families: list[str], rng: Random) -> Iterator[_Model]:
    """Yields models without end, using up `families` so that no number is given twice."""
    brands = words.aisles[category.aisle].brands
    while True:
        if category.line:
            # A small shop carries fewer phone models, so that each still comes in a few versions.
            for line, maker in list(words.lines.items())[: size // 3]:
                yield _Model(line, line, maker if category.line == "makes" else rng.choice(brands))
        else:
            family = families.pop()
            brand = rng.choice(brands)
            low, high = sorted(rng.sample(range(10, 100, 10), 2))
            for ending in [f"{high}", f"{low}", f"{high}S", f"{low}X"][: rng.randint(2, 4)]:
                yield _Model(family + ending, family, brand)


def _product(words: _Vocabulary, name: str, model: _Model, rng: Random) -> _Product:
    category = words.categories[name]
    color = rng.choice(words.aisles[category.aisle].colors)
    options = tuple(rng.choice(choices) for choices in category.options)
    needs = tuple(rng.sample(list(category.uses), rng.choice([0, 1, 1, 2])))

    tiers = [
        choices.index(option) / (len(choices) - 1) for choices, option in zip(category.options, options, strict=True)
    ]
    price_level = 0.65 * sum(tiers) / len(tiers) + 0.35 * rng.random()
    lowest, highest = category.price
    price = round(lowest * (highest / lowest) ** price_level) + words.price_ending

    template = words.fitted_title if category.line == "fits" else words.title
    sentences = [
        *rng.sample(category.about, rng.randint(1, 3)),
        *(category.uses[need] for need in needs),
        rng.choice(words.closers).format(brand=model.brand, color=color.lower()),
    ]
    return _Product(
        title=template.format(
            brand=model.brand, model=model.name, options=" ".join(options), category=name, color=color
        ),
        description=words.space.join(sentences),
        brand=model.brand,
        category=name,
        color=color,
        price=round(price, 2),
        rating=round(rng.triangular(3.0, 5.0, 4.5), 1),
        reviews=1 + int(rng.lognormvariate(4.2, 1.3)),
        stock=0 if rng.random() < SOLD_OUT_SHARE else rng.randint(1, 250),
        released=LATEST_RELEASE - timedelta(days=rng.randrange(4 * 365)),
        cost=round(price * rng.uniform(0.5, 0.8), 2),
        model=model,
        options=options,
        needs=needs,
        cheap=price_level < CHEAP_PRICE_LEVEL,
    )


def _stuff_keywords(words: _Vocabulary, product: _Product, rng: Random) -> _Product:
    """Turns a product into a poor one whose seller lists every word that shoppers might type."""
    category = words.categories[product.category]
    hype = rng.sample(words.hype, 3)
    keywords = [product.category, *category.synonyms, *itertools.chain(*category.options)]
    return replace(
        product,
        title=" ".join([hype[0], product.title, *keywords[:2], hype[1], product.category]),
        description=" ".join([product.description, *keywords, hype[2], product.category]),
        rating=round(rng.uniform(1.8, 3.3), 1),
        reviews=rng.randint(1, 25),
    )


def _possible_intents(words: _Vocabulary, product: _Product, rng: Random) -> Iterator[tuple[str, _Intent]]:
    """Yields queries that this product answers, each with its kind, so no query is without an answer."""
    name = product.category
    model = product.model
    category = words.categories[name]

    def asking(*facts: str, noun: str = name) -> _Intent:
        # Shoppers leave the hyphen out of "27-inch", and in Chinese put a space only after Latin or digits.
        typed = [fact.replace("-", " ") + (" " if fact[-1].isascii() else words.space) for fact in facts]
        return _Intent("".join([*typed, noun]).lower(), name, facts)

    yield "category", asking()
    yield "synonym", asking(noun=rng.choice(category.synonyms))
    yield "brand", asking(product.brand)
    for fact in (product.color, *product.options):
        yield "attribute", asking(fact)
    yield "attribute", asking(product.options[-1], noun=category.synonyms[0])
    yield "two attributes", asking(rng.choice([product.brand, product.color]), rng.choice(product.options))
    for need in product.needs:
        yield "need", _Intent(need, name, (need,), substitutes=False)
    if product.cheap:
        yield "need", _Intent(rng.choice(words.cheap).format(name.lower()), name, ("cheap",), substitutes=False)

    if category.line == "makes":
        typed = rng.choice([model.name, model.name.replace(" ", "")])
        yield "phone model", _Intent(typed.lower(), name, (model.name,))
    elif category.line == "fits":
        yield "phone model", replace(asking(model.name), substitutes=False)
    else:
        typed = model.name.replace("-", rng.choice(["-", "", " "]))
        typed = rng.choice([typed, typed.lower()])
        longer = rng.choice(words.model_queries).format(brand=product.brand.lower(), model=typed, category=name.lower())
        yield "model number", _Intent(typed, name, (model.name,), model.family)
        yield "model number in words", _Intent(longer, name, (model.name,), model.family)


def _intents(words: _Vocabulary, products: list[_Product], count: int, rng: Random) -> list[_Intent]:
    distinct = {
        intent.query: (kind, intent) for product in products for kind, intent in _possible_intents(words, product, rng)
    }
    if not 1 <= count <= len(distinct):
        raise ValueError(f"queries must be between 1 and {len(distinct)} for {len(products)} products, not {count}")
    pools = defaultdict(list)
    for kind, intent in distinct.values():
        pools[kind].append(intent)
    chosen = []
    for _ in range(count):
        kinds = [kind for kind in QUERY_MIX if pools[kind]]
        pool = pools[rng.choices(kinds, [QUERY_MIX[kind] for kind in kinds])[0]]
        chosen.append(pool.pop(rng.randrange(len(pool))))
    rng.shuffle(chosen)
    return chosen


def _respell(intents: list[_Intent], language: str, rng: Random) -> list[_Intent]:
    """Gives a few queries a typo or, in Chinese, Traditional or full-width characters."""
    traditional = OpenCC("s2tw") if language == "zh" else None
    taken = {intent.query for intent in intents}
    respelled = list(intents)
    # A bare category keeps its spelling: it is the first thing anyone tries on the demo.
    narrow = [index for index, intent in enumerate(intents) if intent.facts]
    for index in rng.sample(narrow, round(RESPELLED_SHARE * len(narrow))):
        query = intents[index].query
        if traditional is None:
            query = _typo(query, rng)
        elif any(character.isdigit() for character in query):
            query = query.translate(FULL_WIDTH)
        else:
            query = traditional.convert(query)
        if query not in taken:
            taken.add(query)
            respelled[index] = replace(intents[index], query=query)
    return respelled


def _typo(query: str, rng: Random) -> str:
    """Drops, doubles or swaps a letter in the longest word. A slip in a model number would name another product."""
    word = max((word for word in query.split() if word.isalpha()), key=len, default="")
    if len(word) < 5:
        return query
    at = rng.randrange(1, len(word) - 1)
    first, second = word[at], word[at + 1]
    slip = rng.choice([second, first + first + second, second + first])
    return query.replace(word, word[:at] + slip + word[at + 2 :], 1)
