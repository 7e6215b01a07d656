"""Building XML as a tree, so that no name is ever read as markup."""

from xml.etree.ElementTree import Element, tostring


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
    return tostring(root, encoding="unicode")


def attribute(root: Element, path: str, name: str) -> str:
    """Return an attribute of the element at `path`, or "" if either is missing."""
    found = root.find(path)
    return "" if found is None else found.get(name, "")
