"""What `hotnode init` finds on libvirt hosts, and the config that it makes of that."""
