"""`python -m tests.features_page` writes the tables of docs/features.md, from each feature's own description."""

from pathlib import Path
from typing import get_args

from ltr.features.feature_set import built_in
from ltr.features.registry import Group

PAGE = Path(__file__).parent.parent / "docs" / "features.md"
COMMAND = "python -m tests.features_page"
MARKER = f"<!-- The rest is written by `{COMMAND}`, from the descriptions in features/definitions. -->\n"

# As the web page heads them, in serving/ui/strings.js.
HEADINGS = {
    "words": "Words",
    "meaning": "Meaning",
    "clicks": "Clicks and judgments",
    "product": "The product itself",
    "visitor": "This visitor",
}
# What each `{}` of a name stands for, by how the name starts. In any other it is a column.
PLACEHOLDERS = {
    "context.": ["ATTRIBUTE=VALUE"],
    "lift.": ["ATTRIBUTE", "COLUMN"],
    "query_lift.": ["ATTRIBUTE"],
    "engine": ["SCORE"],
}
OF_A_RETRIEVER = "leg."
DERIVED_FROM_A_RETRIEVER = "leg_"


def table(heading, rows, introduction=""):
    lines = [f"| `{name}` | {text} |\n" for name, text in rows.items()]
    return f"\n## {heading}\n\n{introduction}| Feature | Says |\n|---|---|\n{''.join(lines)}"


def group_table(group, descriptions):
    rows = {}
    for pattern, description in sorted(descriptions.items()):
        if description.group == group and not pattern.startswith(DERIVED_FROM_A_RETRIEVER):
            words = next((words for start, words in PLACEHOLDERS.items() if pattern.startswith(start)), ["COLUMN"])
            rows[pattern.format(*words)] = description.en.format(*(f"`{word}`" for word in words))
    return table(HEADINGS[group], rows)


def retriever_table(descriptions):
    """Each retriever's derived features are described by the same endings, so they are listed once."""
    rows = {}
    for name, description in descriptions.items():
        if name.startswith(DERIVED_FROM_A_RETRIEVER):
            form, retriever = name.split(".")
            of_score = descriptions[OF_A_RETRIEVER + retriever].en
            rows[f"{form}.RETRIEVER"] = description.en.replace(of_score, f"`{OF_A_RETRIEVER}RETRIEVER`")
    introduction = (
        f"Each `{OF_A_RETRIEVER}RETRIEVER` above is the score of a retriever other than BM25 and vectors. "
        "It brings these too, in the same group.\n\n"
    )
    return table("For each further retriever", rows, introduction)


def current_page():
    """The page's own introduction, and the tables as the code has them now."""
    descriptions = {pattern: each for feature in built_in().features for pattern, each in feature.about.items()}
    introduction, _ = PAGE.read_text(encoding="utf-8").split(MARKER)
    tables = [group_table(group, descriptions) for group in get_args(Group)]
    return introduction + MARKER + "".join(tables) + retriever_table(descriptions)


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
