"""The user-data that turns a machine into a Node, and the hook that makes it follow a resize."""

from cloudprovider.bootstrap.inspection import Inspection, inspect_file
from cloudprovider.bootstrap.joining import Join
from cloudprovider.bootstrap.kubelet_flags import TYPE_LABELS
from cloudprovider.bootstrap.redaction import redact
from cloudprovider.bootstrap.user_data import render_user_data

__all__ = ["TYPE_LABELS", "Inspection", "Join", "inspect_file", "redact", "render_user_data"]
