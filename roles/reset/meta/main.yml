---
dependencies: [nozzle.kube.cluster]
