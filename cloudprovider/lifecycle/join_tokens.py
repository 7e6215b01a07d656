"""Keeps a machine's bootstrap token valid while it may still join, and no longer."""

from dataclasses import replace

from cloudprovider.bootstrap import Join
from cloudprovider.fleet.slots import FailureCode, Slot
from cloudprovider.kube import Tokens
from cloudprovider.runtime.context import Context

_TTL_WITHOUT_A_GROUP = 15 * 60


class JoinTokens:
    def __init__(self, context: Context, tokens: Tokens) -> None:
        self._context, self._tokens = context, tokens
        self._renew_at: dict[str, float] = {}

    def issue(self, slot: Slot) -> Join:
        ca_pem = self._tokens.cluster_ca()
        return Join(token=self._renew(slot), ca_pem=ca_pem)

    def reconcile(self) -> bool:
        context = self._context
        for name in context.fleet.tokens:
            # Read first: a launch that is still running may be about to issue the token.
            launching = context.jobs.is_busy(name)
            slot = context.fleet.slots.get(name)
            if slot and _may_still_join(slot):
                sent = slot.host and not (slot.launch and slot.launch.unsent)
                if sent and context.now() >= self._renew_at.get(name, 0):
                    self._renew(slot)
            elif not launching:
                self._revoke(name)
        return bool(context.fleet.tokens)

    def _renew(self, slot: Slot) -> str:
        group = self._context.fleet.groups.get(slot.record.group)
        bootstrap = group.settings.bootstrap if group else None
        ttl = bootstrap.token_ttl if bootstrap else _TTL_WITHOUT_A_GROUP
        token = self._tokens.issue(slot.name, ttl)
        self._renew_at[slot.name] = self._context.now() + ttl / 2
        return token

    def _revoke(self, name: str) -> None:
        self._tokens.revoke(name)
        self._renew_at.pop(name, None)
        self._context.state.update(lambda fleet: replace(fleet, tokens=fleet.tokens - {name}))


def _may_still_join(slot: Slot) -> bool:
    """A launch that failed for want of an answer may have worked."""
    uncertain = slot.failure and slot.failure.code is FailureCode.UNREACHABLE and slot.host
    return not (slot.record.joined or slot.deleting or (slot.failure and not uncertain))
