---
# For nozzle.kube.placement.
node_labels:
  example.com/pool: storage
node_labels_absent: [example.com/legacy]
node_taints: ["example.com/pool=storage:PreferNoSchedule"]
