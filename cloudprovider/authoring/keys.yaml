# What an editor shows for each key, by the name of its model. `hotnode schema` reads this.
Root:
  apiVersion: The config's format.
  cluster: Marks the machines as this provider's. Each provider needs its own, and must keep it.
  listen: HOST:PORT or unix:PATH, for the autoscaler and the command.
  insecure: Allows plaintext beyond loopback and unix sockets.
  tls: Mutual TLS. The files are read again for each new connection.
  kubernetes: The connection to the cluster, or {} in a pod. Joins, drains, growth and upkeep need it.
  stateDir: Holds the journal when there is no kubernetes. With neither, it is in memory.
  admin: Who may use the command.
  metrics: Serves metrics and probes.
  deletionLimit: Slows deletions down. Those over the limit wait.
  growth: Limits on growth, for the whole cluster.
  prices: The price of an hour, for the autoscaler's price expander.
  backends: Where machines run, by a name of up to 40 lower-case letters, digits and dashes.
  groups: Node groups, by a name of up to 40 lower-case letters, digits and dashes.
Tls:
  cert: The provider's certificate, as a PEM file.
  key: Its key, with no password.
  clientCA: The authority whose clients are admitted.
Kubernetes:
  kubeconfig: A file that kubectl reads. Without it, the pod's service account is used.
  namespace: For the journal, the lease, the token key and balloons. The pod's, or else kube-system.
  leaderElection: Lets you run two replicas.
Admin:
  clients: The common or alternative names of the certificates that may use the command.
MetricsEndpoint:
  listen: HOST:PORT for /metrics and the probes.
DeletionLimit:
  max: So many machines may be deleted in any interval.
  interval: The time in which deletions are counted.
GrowthSettings:
  maxAtOnce: No growth starts while so many nodes are growing.
  namespaces: Nodes grow for the pods of these. * stands for any text.
  exceptNamespaces: Nodes never grow for the pods of these.
  startupTaints: The keys that the autoscaler is given with --startup-taint.
Rates:
  cpu: Of one CPU.
  memory: Of one GiB.
  resources: Of one of each extended resource.
BackendBasics:
  type: The kind of backend. Each adds its own keys.
  parallelism: Machines that are worked on at once, on each host.
  inventoryInterval: Between listings of a quiet host. 5s, or 1m on EC2.
GroupSettings:
  backend: The name of one of the backends.
  minSize: The fewest machines. Resized ones count, and sleeping ones do not.
  maxSize: The most machines. A group that only adopts needs none.
  hosts: The names of the backend's hosts that it may use. Without it, all of them.
  placement: Whether to spread machines over the hosts, or to fill one first.
  hostLabel: Gives Nodes the label hotnode/host.
  cpu: A new machine's vCPUs. On EC2 the instance type gives them.
  memory: A new machine's memory, such as 4Gi. On EC2 the instance type gives it.
  disk: The size of a new machine's root disk, such as 20Gi.
  labels: Of the Nodes and the template. hotnode/group is added.
  taints: Of the Nodes and the template.
  resources: "What the template has beside CPU, memory and disk, such as nvidia.com/gpu: 1."
  kubelet: The settings that the nodes and the template must agree on.
  bootstrap: How a machine becomes a Node.
  joinTimeout: A machine that has no Node by then has failed.
  resize: How far a machine can grow, and how. Without it, machines are never resized.
  repair: Replaces nodes that stay unhealthy. {} turns it on.
  rollout: Replaces machines that are outdated or old.
  disruption: How many machines upkeep may take out at once, and when.
  standby: Nodes that sleep until a pod needs them.
  schedules: Times with another minSize or standby count.
  numa: The machine's NUMA cells.
  hourlyPrice: The price of one new machine, in place of the one from prices.
  machine: The backend's own keys.
Taint:
  key: Such as example.com/dedicated.
  value: What a toleration may have to match.
  effect: What it does to pods that do not tolerate it.
Kubelet:
  maxPods: 110, or on EC2 the instance type's.
  systemReserved: What kubelet keeps from pods, for the system.
  kubeReserved: What kubelet keeps from pods, for itself and the runtime.
  evictionHard: Thresholds, merged over kubelet's defaults.
  cpuManagerPolicy: Kubelet's. With your own user-data, say what the node really runs.
  memoryManagerPolicy: Kubelet's. With your own user-data, say what the node really runs.
  topologyManagerPolicy: How strictly kubelet keeps a pod within a NUMA cell.
  topologyManagerScope: Whether that applies to each container, or to the whole pod.
  maxAllowableNumaNodes: The most cells on which the topology manager starts.
Bootstrap:
  type: The built-in join to use.
  apiServer: The HOST:PORT that new machines join.
  version: For k3s and rke2, the release to install. Without it, the image must have the agent.
  sshKeys: The public keys themselves, for logging in.
  userData: A file of your own user-data, in place of a built-in join.
  raw: Sends userData with none of hotnode's parts, as Talos needs.
  cloudConfig: A cloud-config file to add to the built-in join.
  tokenTtl: A join token's life. It is renewed until the machine joins or fails.
ResizePolicy:
  mode: Hot-plug, a balloon in a machine of the largest size, or a restart as another type.
  maxCpu: The most vCPUs. A machine keeps the ceiling that it booted with.
  maxMemory: The most memory. A machine keeps the ceiling that it booted with.
  types: For the mode restart, the machine types to choose from.
  timeout: A resize that takes longer is undone. 3m, or 30m for the mode restart.
  restartKubelet: Restarts kubelet after a hot-plug, so that it sees the new size.
  resetManagerState: Lets a resize delete the state of a static CPU or memory manager.
  auto: Grows nodes for stuck pods.
  growthLimit: With auto, how often one node may grow.
  shrinkAfter: With auto, room that has been unused for so long is given back. null means never.
  balloonImage: Any image that sleeps, and runs as a user other than root.
GrowthLimit:
  max: A node grows at most so often in any interval.
  interval: The time in which growths are counted.
Repair:
  after: How long a machine may be unhealthy.
  restartFirst: Tries a restart before a replacement.
  maxUnhealthy: A count or a share. With more, nothing is repaired.
  conditions: Node conditions that are unhealthy when True. Not being Ready always is.
Rollout:
  auto: Replaces the machines that a change to the group has outdated.
  maxAge: Replaces the machines that are older.
DisruptionPolicy:
  max: A count, or a share such as 10%.
  windows: When upkeep may start. Without any, always.
  surge: With false, a machine is deleted before its successor is added.
  drainTimeout: A machine whose drain takes longer is kept.
Window:
  cron: When it starts, in five fields, such as 0 2 * * 1-5.
  duration: How long it lasts.
  timeZone: Such as Europe/Berlin.
Schedule:
  minSize: The group's minSize during that time.
  standby: The group's standby count during that time.
Standby:
  count: Nodes to keep asleep.
  mode: A saved machine frees its host's memory. A paused one wakes sooner.
  settle: How long a Node is Ready before it sleeps.
  maxAge: An older sleeper is renewed.
  wakeTimeout: A wake that takes longer becomes a launch.
Numa:
  cells: How many the guest has.
  publishTopology: Publishes a NodeResourceTopology for each Node.
