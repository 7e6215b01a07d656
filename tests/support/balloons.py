from cloudprovider.fleet.k8s.resources import parse_amounts

RESERVED = {"systemReserved": {"memory": "256Mi"}}
BALLOONED = {"resize": {"mode": "balloon", "maxCpu": 8, "maxMemory": "16Gi"}, "kubelet": RESERVED}


def balloon_on(cluster, node):
    pods = cluster.api.items("/api/v1/pods?labelSelector=hotnode%2Fballoon")
    return next((pod for pod in pods if pod["spec"].get("nodeName") == node), None)


def inflation(cluster, node):
    """The CPUs and whole GiB that kubelet has given the node's balloon, or None."""
    pod = balloon_on(cluster, node)
    if not (pod and pod["status"].get("containerStatuses")):
        return None
    requests = parse_amounts(pod["status"]["containerStatuses"][0]["resources"]["requests"])
    return requests["cpu"] // 1000, requests["memory"] // 2**30
