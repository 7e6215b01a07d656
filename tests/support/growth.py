"""A node with no room, whose growth the test starts and ends."""

from tests.support.scenarios import REQUIRED

WEB = {"app": "web"}
BY_HOST = {"labelSelector": {"matchLabels": WEB}, "topologyKey": "kubernetes.io/hostname"}
APART = {"labels": WEB, "affinity": {"podAntiAffinity": {REQUIRED: [BY_HOST]}}}
AUTO = {"maxCpu": 8, "maxMemory": "16Gi", "auto": True}


def full_node(site, resize=AUTO, **keys):
    site.start(resize=resize, **keys)
    (name,) = site.add()
    site.run_pod("resident", cpu="1500m")
    return name


def start_growing(site, *pods, cpu="1500m", **spec):
    """The Node will not show the growth until `finish_growing`."""
    site.kubelets.set(follow_resizes=False)
    site.provider.cli("pause")
    for pod in pods:
        site.cluster.create_pod(pod, cpu=cpu, **spec)
    for pod in pods:
        site.wait_until_unschedulable(pod)
    site.provider.cli("resume")
    site.provider.wait_for(1, "resizing")
    site.client.refresh()


def finish_growing(site, *pods):
    site.kubelets.set(follow_resizes=True)
    return [site.node_of(pod) for pod in pods]
