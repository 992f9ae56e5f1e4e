import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ltr.text.long_queries import KEPT_CHARACTERS, key_parts
from ltr.text.passages import LONGEST_WHOLE, passages_of

PROSE = "The gateway keeps a route for each service, and checks it often. " * 9
CODE = "```yaml\n# not a heading\n" + "server:\n\n  port: 80\n" * 90 + "```"
TABLE = "| Code | Means |\n|---|---|\n" + "".join(f"| E{number} | Something went wrong |\n" for number in range(70))


def cut(text):
    return [(text[each.start : each.end], each.headings, each.anchor) for each in passages_of(text)]


def test_passages_follow_headings_and_know_their_anchors():
    text = "Intro\n\n# Set-up\n## On `Linux` ##\nRun it.\n\n"
    text += "Notes\n-----\nFirst.\n## Notes\nSecond.\n# API {#ref}\nCalls."
    assert cut(text) == [
        ("Intro", (), None),
        ("# Set-up\n## On `Linux` ##\nRun it.", ("Set-up", "On Linux"), "on-linux"),
        ("Notes\n-----\nFirst.", ("Set-up", "Notes"), "notes"),
        ("## Notes\nSecond.", ("Set-up", "Notes"), "notes-1"),
        ("# API {#ref}\nCalls.", ("API",), "ref"),
    ]


def test_an_empty_heading_ends_its_section():
    assert cut("# Copy\n### Error\nRaised.\n###\nIn general.")[-1] == ("In general.", ("Copy",), "copy")


@pytest.mark.parametrize("block", [CODE, TABLE.strip(), "    if ready:\n\n        go()\n" * 60 + "    stop()"])
def test_a_code_block_or_table_is_kept_whole(block):
    passages = cut(f"# Guide\n\n{PROSE}\n\n{block}\n\n{PROSE}")
    assert [block in text for text, _, _ in passages] == [False, True, False]
    assert {headings for _, headings, _ in passages} == {("Guide",)}


@pytest.mark.parametrize(
    ("sentence", "longest"), [("It checks the route often. ", 1100), ("网关会定期检查路由。", 370)]
)
def test_a_long_paragraph_is_cut_between_sentences(sentence, longest):
    texts = [text for text, _, _ in cut(sentence * 200)]
    assert max(map(len, texts)) <= longest
    assert all(text.endswith(sentence.strip()) for text in texts)


def test_a_huge_table_is_cut_between_its_rows():
    texts = [text for text, _, _ in cut(TABLE * 10)]
    assert max(map(len, texts)) < LONGEST_WHOLE
    assert all(text.startswith("|") and text.endswith("|") for text in texts)


LINES = [
    "# A",
    "## B b",
    "###",
    "```",
    "~~~",
    "===",
    "---",
    "| a | b |",
    "    code",
    "",
    " ",
    "水壶" * 300,
    PROSE,
    "x" * 1500,
]


@given(st.lists(st.sampled_from(LINES)).map("\n".join))
def test_passages_are_in_order_and_lose_no_word(text):
    passages = passages_of(text)
    edges = [0, *(edge for each in passages for edge in (each.start, each.end)), len(text)]
    assert edges == sorted(edges)
    assert not re.search(r"\w", "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)))


@given(st.lists(st.sampled_from(["# A", "## B", "C\n===", "D\n---", "words", "```\n# no\n```", "    # no"])))
def test_its_headings_are_those_of_a_markdown_parser(blocks):
    text = "".join(f"{block}\n\nwords\n\n" for block in blocks)
    tokens = MarkdownIt().parse(text)
    expected = [tokens[number + 1].content for number, token in enumerate(tokens) if token.type == "heading_open"]
    by_anchor = {each.anchor: each.headings[-1] for each in passages_of(text) if each.anchor}
    assert list(by_anchor.values()) == expected


PYTHON = "Traceback (most recent call last):\n" + '  File "/srv/app/main.py", line 7, in run\n    send(-1, "x")\n' * 60
JAVA = "".join(f"\tat com.shop.Cart.add{number}(Cart.java:{number})\n" for number in range(80))
NODE = "    at TCPConnectWrap.afterConnect [as oncomplete] (node:net:1555:16)\n    at /srv/app/index.js:4:11\n"
CHATTER = "".join(f"We have been running this for {number} weeks and the team likes it. " for number in range(60))


@pytest.mark.parametrize(
    ("pasted", "kept"),
    [
        (f'{PYTHON}KeyError: "tenant"', "KeyError: tenant"),
        (f"java.net.BindException: Address in use\n{JAVA}", "java.net.BindException: Address in use"),
        (
            f"java.net.BindException: Address in use {JAVA}".replace("\n\t", " "),
            "java.net.BindException: Address in use",
        ),
        (f"Error: connect ECONNREFUSED\n{NODE}", "Error: connect ECONNREFUSED"),
        (f"{CHATTER}How do I rotate the signing key? {CHATTER}", "How do I rotate the signing key?"),
        ("我们已经用了很久，大家都很满意。" * 150 + "请问如何更换密钥？", "请问如何更换密钥？"),
    ],
    ids=range(6),
)
def test_a_stack_trace_or_a_long_question_is_cut_to_its_key_parts(pasted, kept):
    assert key_parts(pasted) == kept


@given(
    st.lists(st.sampled_from([PYTHON, JAVA, NODE, CHATTER, "x" * 3000, " " * 3000, '"a" -b', "水" * 900])).map("".join)
)
def test_a_query_is_cut_once_or_left_as_it_is(query):
    parts = key_parts(query)
    assert parts == query or len(parts) <= KEPT_CHARACTERS
    assert key_parts(parts) == parts
    assert len(parts) <= 2000
