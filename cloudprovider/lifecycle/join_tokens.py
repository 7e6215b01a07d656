"""Keeps a machine's bootstrap token valid while it may still join, and no longer."""

from dataclasses import replace

from cloudprovider.bootstrap import Join
from cloudprovider.fleet.slots import FailureCode, Slot
from cloudprovider.kube import Tokens
from cloudprovider.runtime.context import Context
from cloudprovider.runtime.loops import Controller

_TTL_WITHOUT_A_GROUP = 15 * 60
_ORPHANS_EVERY = 1.0


class JoinTokens(Controller):
    def __init__(self, context: Context, tokens: Tokens) -> None:
        self._context, self._tokens = context, tokens
        self._renew_at: dict[str, float] = {}
        self._revoked: set[str] = set()
        self._look_for_orphans_at = 0.0

    def issue(self, slot: Slot) -> Join:
        ca_pem = self._tokens.cluster_ca(self._distribution(slot))
        return Join(token=self._renew(slot), ca_pem=ca_pem)

    def wants(self, slot: Slot) -> bool:
        return slot.name in self._context.fleet.tokens

    def sync(self, slot: Slot) -> float | None:
        context, name = self._context, slot.name
        if not _may_still_join(slot):
            self._revoke(name)
            return None
        if not slot.host or (slot.launch and slot.launch.unsent):
            return None
        if context.now() >= self._renew_at.get(name, 0):
            self._renew(slot)
        return self._renew_at[name] - context.now()

    def reconcile(self) -> None:
        context, fleet = self._context, self._context.fleet
        if context.now() >= self._look_for_orphans_at:
            self._look_for_orphans_at = context.now() + _ORPHANS_EVERY
            for name in [each for each in fleet.tokens if each not in fleet.slots]:
                self._revoke(name)
        if self._revoked:
            context.state.update(lambda f: replace(f, tokens=f.tokens - self._revoked))
            self._revoked = set()

    def _renew(self, slot: Slot) -> str:
        group = self._context.fleet.groups.get(slot.record.group)
        bootstrap = group.settings.bootstrap if group else None
        ttl = bootstrap.token_ttl if bootstrap else _TTL_WITHOUT_A_GROUP
        token = self._tokens.issue(slot.name, ttl, self._distribution(slot))
        self._renew_at[slot.name] = self._context.now() + ttl / 2
        return token

    def _distribution(self, slot: Slot) -> str:
        group = self._context.fleet.groups.get(slot.record.group)
        return (group and group.distribution) or "kubeadm"

    def _revoke(self, name: str) -> None:
        # A launch that is still running may be about to issue it. Its end brings us back.
        if self._context.jobs.is_busy(name):
            return
        self._tokens.revoke(name)
        self._renew_at.pop(name, None)
        self._revoked.add(name)


def _may_still_join(slot: Slot) -> bool:
    """A launch that failed for want of an answer may have worked."""
    uncertain = slot.failure and slot.failure.code is FailureCode.UNREACHABLE and slot.host
    return slot.is_kept and not (slot.record.joined or (slot.failure and not uncertain))
