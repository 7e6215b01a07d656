"""User-data as the flat list of parts that cloud-init makes of it, and back."""

import base64
import email
import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from email.message import Message
from enum import StrEnum

import yaml

from cloudprovider.bootstrap import compression
from cloudprovider.bootstrap.languages import jinja
from cloudprovider.bootstrap.languages.yaml_text import items_of, keys_of, masked, text_of


class Kind(StrEnum):
    ARCHIVE = "text/cloud-config-archive"
    BOOTHOOK = "text/cloud-boothook"
    CLOUD_CONFIG = "text/cloud-config"
    INCLUDE = "text/x-include-url"
    INCLUDE_ONCE = "text/x-include-once-url"
    JINJA = "text/jinja2"
    JSON_PATCH = "text/cloud-config-jsonp"
    NODE_CONFIG = "application/node.eks.aws"
    """For EKS's nodeadm, which reads the user-data too, and does not look into nested parts."""
    PART_HANDLER = "text/part-handler"
    SCRIPT = "text/x-shellscript"
    UNSTATED = "text/plain"


# The longer of two that start alike comes first.
FIRST_LINES = {
    Kind.ARCHIVE: "#cloud-config-archive",
    Kind.JSON_PATCH: "#cloud-config-jsonp",
    Kind.CLOUD_CONFIG: "#cloud-config",
    Kind.BOOTHOOK: "#cloud-boothook",
    Kind.INCLUDE_ONCE: "#include-once",
    Kind.INCLUDE: "#include",
    Kind.JINJA: jinja.HEADER,
    Kind.PART_HANDLER: "#part-handler",
    Kind.SCRIPT: "#!",
}
_TOLD_BY_FIRST_LINE = Kind.UNSTATED, Kind.SCRIPT, "text/x-not-multipart"
_GZIP = re.compile(r"application/(x-)?(gzip|gunzip|compress).*")
_OUR_HEADERS = "content-type", "content-transfer-encoding", "content-length", "mime-version"
_NODE_CONFIG = re.compile(r"""^apiVersion: *["']?node\.eks\.aws/""", re.MULTILINE)


@dataclass(frozen=True)
class Part:
    kind: str
    """Its MIME type."""
    text: str
    """What is not UTF-8 is kept as surrogates."""
    headers: tuple[tuple[str, str], ...] = ()
    line: int = 1
    """Where it starts in the user's file."""
    is_encoded: bool = False
    """If so, its lines are not the file's."""

    @property
    def is_binary(self) -> bool:
        return bool(re.search("[\udc80-\udcff]", self.text))

    def named(self, filename: str) -> "Part":
        """cloud-init runs scripts in the order of their names."""
        name = "Content-Disposition", f'attachment; filename="{filename}"'
        return replace(self, headers=(*self.headers, name))


def kind_of(text: str) -> Kind | None:
    start = text.lstrip()[:32].lower()
    return next((kind for kind, line in FIRST_LINES.items() if start.startswith(line)), None)


def is_mime(text: str) -> bool:
    headers = email.message_from_string(text.partition("\n\n")[0])
    return "Content-Type" in headers or "MIME-Version" in headers


def split(text: str) -> list[Part]:
    """An archive that cannot be read stays one part, and a multipart without parts gives none."""
    text = text if "\n" in text else text.replace("\r", "\n")
    if is_mime(text):
        parts = list(_mime_parts(text))
    elif not kind_of(text) and _NODE_CONFIG.search(text):
        parts = [Part(Kind.NODE_CONFIG, text)]
    else:
        parts = [Part(Kind.UNSTATED, text)]
    return [each for part in parts for each in _unarchived(_tidied(part))]


def _mime_parts(text: str) -> Iterator[Part]:
    at = 0
    for message in email.message_from_bytes(text.encode()).walk():
        if message.is_multipart() or message.get_content_maintype() == "multipart":
            continue
        kind, content = message.get_content_type(), _content_of(message)
        if _GZIP.fullmatch(kind):
            with suppress(ValueError):
                kind, content = Kind.UNSTATED, compression.unpacked(content)
        body = content.decode(errors="surrogateescape")
        is_encoded = body not in text[at:]
        source = str(message.get_payload()).partition("\n")[0] if is_encoded else body
        start = max(text.find(source, at), at)
        at = start + len(source)
        headers = ((k, v) for k, v in message.raw_items() if k.lower() not in _OUR_HEADERS)
        yield Part(kind, body, tuple(headers), text.count("\n", 0, start) + 1, is_encoded)


def _content_of(message: Message) -> bytes:
    content = message.get_payload(decode=True)
    assert isinstance(content, bytes)
    return content


def _tidied(part: Part) -> Part:
    """Takes out what cloud-init lets through when it picks a kind, and then trips over."""
    if part.is_binary or not (part.kind.startswith("text/") or part.kind == Kind.NODE_CONFIG):
        return part
    text = part.text.removeprefix("\ufeff").replace("\r\n", "\n")
    if (found := kind_of(text)) is None:
        return replace(part, text=text)
    first_line, start = FIRST_LINES[found], len(text) - len(text.lstrip())
    return replace(
        part,
        kind=found if part.kind in _TOLD_BY_FIRST_LINE else part.kind,
        text=first_line + text[start + len(first_line) :],
        line=part.line + (0 if part.is_encoded else text.count("\n", 0, start)),
    )


def _unarchived(part: Part) -> list[Part]:
    if part.kind != Kind.ARCHIVE:
        return [part]
    try:
        entries = items_of(yaml.compose(masked(part.text), yaml.SafeLoader))
        return [_tidied(_archived(entry, part)) for entry in entries] or [part]
    except (yaml.YAMLError, ValueError):
        return [part]


def _archived(entry: yaml.Node, archive: Part) -> Part:
    keys = keys_of(entry)
    content = keys.pop("content", entry)
    text, is_binary = text_of(content), content.tag.endswith(":binary")
    if is_binary:
        text = base64.b64decode(text).decode(errors="surrogateescape")
    fields = {key: " ".join(text_of(value).split()) for key, value in keys.items()}
    unstated = "application/octet-stream" if is_binary else Kind.CLOUD_CONFIG
    kind, name = fields.pop("type", "") or kind_of(text) or unstated, fields.pop("filename", "")
    is_block = isinstance(content, yaml.ScalarNode) and content.style == "|"
    part = Part(
        kind,
        text,
        tuple((key, value) for key, value in fields.items() if key.lower() not in _OUR_HEADERS),
        archive.line + (0 if archive.is_encoded else content.start_mark.line + is_block),
        is_encoded=archive.is_encoded or is_binary or not is_block,
    )
    return part.named(name) if name else part


def join(parts: Sequence[Part]) -> str:
    if len(parts) == 1 and _needs_no_headers(parts[0]):
        return parts[0].text
    bodies = [_mime_part(part) for part in parts]
    whole = "".join(bodies).encode(errors="surrogateescape")
    boundary = "hotnode-" + hashlib.sha256(whole).hexdigest()[:16]
    return (
        f'Content-Type: multipart/mixed; boundary="{boundary}"\nMIME-Version: 1.0\n\n'
        + "".join(f"--{boundary}\n{body}\n" for body in bodies)
        + f"--{boundary}--\n"
    )


def _needs_no_headers(part: Part) -> bool:
    # cloud-init takes any text with these words for MIME, and then garbles what is not ASCII.
    misleads = part.is_binary or "mime-version:" in part.text.lower()
    return kind_of(part.text) == part.kind and not (part.headers or misleads)


def _mime_part(part: Part) -> str:
    charset = '; charset="utf-8"' if part.kind.startswith("text/") else ""
    headers, body = [("Content-Type", part.kind + charset), *part.headers], part.text
    if not body.isascii() or re.search("[\0\r]", body):
        headers.append(("Content-Transfer-Encoding", "base64"))
        body = base64.encodebytes(body.encode(errors="surrogateescape")).decode()
    lines = "".join(f"{name}: {value}\n" for name, value in headers)
    return lines.encode(errors="surrogateescape").decode(errors="replace") + "\n" + body
