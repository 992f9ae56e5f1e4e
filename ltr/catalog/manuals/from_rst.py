"""reStructuredText, through docutils and the reader of HTML. Sphinx's own directives and roles keep their words."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

from docutils import core, nodes
from docutils.parsers.rst import Directive, directives, roles

from ltr.catalog.manuals.article import Article, Cell
from ltr.catalog.manuals.from_html import read_html

_SETTINGS = {
    "_disable_config": True,
    "file_insertion_enabled": False,  # `include` must not bring in a file from outside the folder
    "raw_enabled": False,
    "report_level": 5,
    "halt_level": 5,
    "doctitle_xform": False,
    "docinfo_xform": False,
    "strip_comments": True,
    "embed_stylesheet": False,
    "output_encoding": "unicode",
    "line_length_limit": 1_000_000,
}
_CODE = {"code", "code-block", "sourcecode", "doctest", "testcode", "testoutput", "math", "productionlist"}
_UNSHOWN = {"toctree", "contents", "index", "highlight", "currentmodule", "module", "testsetup", "testcleanup"}
_DEFINITIONS = re.compile(
    r"(?:.+:)?(?:function|method|class|exception|attribute|data|macro|type|(?:cmd)?option|envvar)"
)
_DOCUTILS_OWN = {"replace", "unicode", "table", "list-table", "csv-table", "role", "default-role", "image", "raw"}


class _AnyDirective(Directive):  # type: ignore[misc]
    has_content = True
    optional_arguments = 1
    final_argument_whitespace = True
    option_spec = defaultdict(lambda: directives.unchanged, name=directives.unchanged)  # noqa: RUF012

    def run(self) -> list[nodes.Node]:
        argument = self.arguments[0] if self.arguments else ""
        if self.name in _UNSHOWN:
            return []
        if self.name in _CODE:
            return [nodes.literal_block(text="\n".join(self.content) or argument)]
        body = nodes.definition()
        self.state.nested_parse(self.content, self.content_offset, body)
        if argument and _DEFINITIONS.fullmatch(self.name):
            term = nodes.term(text=argument, ids=[re.split(r"[\s(]", argument)[0]])
            return [nodes.definition_list("", nodes.definition_list_item("", term, body))]
        words, _ = self.state.inline_text(argument, self.lineno)
        return [nodes.paragraph("", "", *words), *body.children]


def _any_role(name: str, written: str, text: str, *_: Any, **__: Any) -> tuple[list[nodes.Node], list[Any]]:
    """`the tutorial <tutorial-index>` shows only its first part."""
    label, has_target, _target = text.rpartition(" <")
    return [nodes.literal(written, label if has_target and text.endswith(">") else text.lstrip("~!"))], []


def read_rst(source: str) -> Article:
    for name in set(re.findall(r"\.\. +([\w:.+-]+?):: ?", source)) - _DOCUTILS_OWN:
        directives.register_directive(name.lower(), _AnyDirective)
    for name in set(re.findall(r":([\w:.+-]{1,40}):`", source)):
        roles.register_local_role(name, _any_role)
    # What docutils cannot parse is kept as it was written, in place of its complaint.
    tree = core.publish_doctree(source, settings_overrides=_SETTINGS | {"report_level": 3, "warning_stream": False})
    for message in list(tree.findall(nodes.system_message)):
        message.parent.replace(message, [each for each in message.children if isinstance(each, nodes.literal_block)])
    fields = _take_front_matter(tree)
    page = core.publish_from_doctree(tree, writer="html5", settings_overrides=_SETTINGS | {"initial_header_level": 1})
    return replace(read_html(page), fields=fields) if tree.children else Article("", fields=fields)


def _take_front_matter(tree: nodes.document) -> dict[str, Cell]:
    """A field list at the top, as Sphinx reads it."""
    if not (tree.children and isinstance(tree[0], nodes.field_list)):
        return {}
    listed = tree.pop(0).findall(nodes.field)
    return {field[0].astext().lower(): field[1].astext() for field in listed if field[1].astext()}
