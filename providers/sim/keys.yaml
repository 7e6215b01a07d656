# What an editor shows for each key, by the name of its model. `hotnode schema` reads this.
SimSettings:
  hosts: Simulated hosts. Without any, a single vast one.
  stateDir: Holds a JSON file for each machine. Without it, they are in memory.
  createTime: How long a launch takes.
  resizeTime: How long a resize takes.
  migrateTime: How long a migration takes.
  sharedStorage: Whether the hosts share their disks.
SimHost:
  name: Its name in status.
  cpu: The vCPUs that it has room for.
  memory: The memory that it has room for.
  zone: Its failure domain, which becomes a Node label.
  foreignCpu: What other people's VMs take.
  foreignMemory: What other people's VMs take.
SimMachine:
  addresses: Static addresses.
  image: Any text. A change outdates the machines.
  hourlyPrice: The price that the backend reports.
SimAddresses:
  range: The first and the last address, such as 10.0.5.20-10.0.5.99.
  prefix: Accepted as for libvirt, and does nothing.
  gateway: Accepted as for libvirt, and does nothing.
  dns: Accepted as for libvirt, and does nothing.
