"""A platform as a backend's author would meet it: numbers that are reused, pages, MiB and tags."""

import threading
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count

PAGE = 3


class CloudError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status} {message}")
        self.status = status


@dataclass
class Vm:
    node: str
    name: str
    tags: dict
    cpu: int
    mib: int
    least: tuple
    most: tuple
    number: int = 0
    status: str = "new"
    """Then `on` or `off`."""
    seed: str = ""
    boots: int = 0


@dataclass
class Cloud:
    vms: dict = field(default_factory=dict)
    down: set = field(default_factory=set)
    most_at_once: int = 0
    lock: object = field(default_factory=threading.RLock)

    @contextmanager
    def _request(self, node):
        with self.lock:
            if node in self.down:
                raise CloudError(503, f"node {node} does not answer")
            yield

    def _vm(self, node, number):
        if number not in self.vms or self.vms[number].node != node:
            raise CloudError(404, f"no VM {number}")
        return self.vms[number]

    def _claim(self, node, cpu, mib):
        free_cpu, free_mib = self.free(node)
        if cpu > free_cpu or mib > free_mib:
            raise CloudError(507, f"node {node} is full")

    def page(self, node, start=0):
        """Returns the VMs, and where the next page starts."""
        with self._request(node):
            there = [vm for _, vm in sorted(self.vms.items()) if vm.node == node]
            end = start + PAGE
            return deepcopy(there[start:end]), end if end < len(there) else None

    def free(self, node):
        with self._request(node):
            there = [vm for vm in self.vms.values() if vm.node == node]
            return 16 - sum(vm.cpu for vm in there), 16384 - sum(vm.mib for vm in there)

    def find_image(self, node, image):
        with self._request(node):
            if image != "node":
                raise CloudError(400, f"no image {image}")

    def define(self, node, vm):
        with self._request(node):
            self._claim(node, vm.cpu, vm.mib)
            number = next(each for each in count(100) if each not in self.vms)
            self.vms[number] = deepcopy(vm)
            self.vms[number].number = number
            self.most_at_once = max(self.most_at_once, len(self.vms))
            return deepcopy(self.vms[number])

    def update(self, node, number, **changes):
        with self._request(node):
            vm = self._vm(node, number)
            cpu, mib = changes.get("cpu", vm.cpu), changes.get("mib", vm.mib)
            self._claim(node, cpu - vm.cpu, mib - vm.mib)
            vm.boots += changes.get("status") == "on"
            vars(vm).update(deepcopy(changes))
            return deepcopy(vm)

    def destroy(self, node, number):
        with self._request(node):
            del self.vms[self._vm(node, number).number]

    @contextmanager
    def outage(self, node):
        self.down.add(node)
        try:
            yield
        finally:
            self.down.remove(node)

    def named(self, name):
        return next(vm for vm in self.vms.values() if vm.name == name)
