"""The user-data that turns a machine into a Node, and the hook that makes it follow a resize."""

from cloudprovider.bootstrap.kubeadm import Join
from cloudprovider.bootstrap.kubelet_flags import TYPE_LABELS
from cloudprovider.bootstrap.redaction import redact
from cloudprovider.bootstrap.template import validate_template
from cloudprovider.bootstrap.user_data import render_user_data

__all__ = ["TYPE_LABELS", "Join", "redact", "render_user_data", "validate_template"]
