"""Building XML as a tree, so that no name is ever read as markup."""

from xml.etree.ElementTree import Element, TreeBuilder, tostring
from xml.parsers import expat


def element(tag: str, /, *content: Element | str | int | None, **attributes: str | int) -> Element:
    """Make an element from its children or its text. None is left out."""
    made = Element(tag, {key: str(value) for key, value in attributes.items()})
    for item in content:
        if isinstance(item, Element):
            made.append(item)
        elif item is not None:
            made.text = str(item)
    return made


def render(root: Element) -> str:
    # A parser would read a bare carriage return as a line feed.
    return tostring(root, encoding="unicode").replace("\r", "&#13;")


def parse_verbatim(text: str) -> Element:
    """For XML that is written back: comments stay, and a prefix is just part of its name."""
    builder, parser = TreeBuilder(insert_comments=True, insert_pis=True), expat.ParserCreate()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.CommentHandler = builder.comment
    parser.ProcessingInstructionHandler = builder.pi
    parser.Parse(text, True)
    return builder.close()


def attribute(root: Element, path: str, name: str) -> str:
    """Return an attribute of the element at `path`, or "" if either is missing."""
    found = root.find(path)
    return "" if found is None else found.get(name, "")
