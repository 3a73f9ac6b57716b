---
ansible_user: ops

# For nozzle.kube.placement: where each namespace's pods run.
namespace_node_selectors:
  databases: {example.com/pool: storage}

# For nozzle.kube.remove_node.
drain_timeout: 10m
