# What an editor shows for each key, by the name of its model. `hotnode schema` reads this.
LibvirtSettings:
  hosts: The hypervisors. The list can change with no restart.
  zone: The hosts' failure domain, which becomes a Node label.
  pool: The storage pool, of type dir, fs or netfs.
  bridge: The Linux bridge that machines join. Give this or network.
  network: The libvirt network that machines join. Give this or bridge.
  virtualization: tcg emulates the CPU, for hosts without KVM.
  reserved: What each host keeps for itself.
  overcommit: How much guests may be given for each thread and byte that is not reserved.
  consoleLog: Logs the serial console to the pool. On, except on hosts with SELinux.
  timeout: How long a host may be silent before calls to it fail.
  migration: How a running machine travels from one host to another.
HostSettings:
  uri: A libvirt URI, such as qemu+ssh://kvm1/system.
  name: Its name in status and the journal. Set it to the old name before you change a URI.
  zone: In place of the backend's.
  pool: In place of the backend's.
  bridge: In place of the backend's bridge or network.
  network: In place of the backend's bridge or network.
  reserved: In place of the backend's whole section.
  overcommit: In place of the backend's whole section.
  migrationAddress: The name or IP address at which other hosts send machines to it.
Reserved:
  cpu: Threads.
  memory: For the host's own system.
  memoryPerMachine: For each guest's QEMU.
  disk: With less free space, the pool takes no new machine.
Overcommit:
  cpu: vCPUs for each thread.
  memory: Bytes for each byte.
MigrationSettings:
  tls: Encrypts what is sent between hosts.
  timeout: A migration that takes longer is given up, and the machine runs on where it was.
  bandwidth: Bytes a second for each migration, such as 100Mi.
MachineSettings:
  image: A qcow2 or raw volume in the pool, with cloud-init.
  machineType: Any that virsh capabilities lists.
  firmware: UEFI comes with Secure Boot off.
  kernel: A volume in the pool, for direct boot.
  initrd: A volume in the pool, for direct boot.
  cmdline: The kernel's arguments, for direct boot.
  cpuMode: The CPU that guests see, under KVM.
  memoryHotplug: How memory is added to a running machine.
  removeCpus: Lets a resize remove the vCPUs that a resize added. KVM only.
  addresses: Static addresses in place of DHCP. One range, or a list with one of each IP version.
  disks: Further disks, which are empty and thin.
  interfaces: Further network interfaces.
  devices: PCI devices of the host to pass through.
  domainXml: A file of XML to merge into the definition, for all that has no key.
Addresses:
  range: The first and the last address, such as 10.0.5.20-10.0.5.99.
  prefix: The length of the network's prefix.
  gateway: The default route.
  dns: The DNS servers' addresses.
Disk:
  size: Such as 200Gi.
  pool: In place of the host's.
Interface:
  bridge: The Linux bridge. Give this or network.
  network: The libvirt network. Give this or bridge.
  mtu: In place of the bridge's.
  addresses: Static addresses, with no gateway.
  dhcp: Asks for an IPv4 address, and ignores the server's routes and DNS servers.
Device:
  pci: VENDOR:PRODUCT, as lspci -nn shows it.
  count: How many each machine gets.
  resource: What its device plugin calls it. It is known for NVIDIA and AMD. "" means none.
