# Six clusters and their scores, for the other examples in this folder.
# Load it with `berth import -f`, which takes the scores' statuses too.
apiVersion: v1
kind: Namespace
metadata: {name: demo}
---
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSet
metadata: {name: demo}
---
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSetBinding
metadata: {name: demo, namespace: demo}
spec: {clusterSet: demo}
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: eu-1
  labels: {cluster.open-cluster-management.io/clusterset: demo, env: prod, region: eu, zone: a}
  annotations: {berth.dev/health: external}
spec: {hubAcceptsClient: true}
status:
  version: {kubernetes: v1.33.4}
  capacity: {cpu: "64"}
  allocatable: {cpu: "64"}
  clusterClaims: [{name: cloud, value: aws}]
---
apiVersion: cluster.open-cluster-management.io/v1alpha1
kind: AddOnPlacementScore
metadata: {name: usage, namespace: eu-1}
status: {scores: [{name: idle, value: 20}]}
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: eu-2
  labels: {cluster.open-cluster-management.io/clusterset: demo, env: prod, region: eu, zone: a}
  annotations: {berth.dev/health: external}
spec: {hubAcceptsClient: true}
status:
  version: {kubernetes: v1.31.9}
  capacity: {cpu: "32"}
  allocatable: {cpu: "32"}
  clusterClaims: [{name: cloud, value: aws}]
---
apiVersion: cluster.open-cluster-management.io/v1alpha1
kind: AddOnPlacementScore
metadata: {name: usage, namespace: eu-2}
status: {scores: [{name: idle, value: 90}]}
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: eu-3
  labels: {cluster.open-cluster-management.io/clusterset: demo, env: prod, region: eu, zone: b}
  annotations: {berth.dev/health: external}
spec: {hubAcceptsClient: true}
status:
  version: {kubernetes: v1.33.1}
  capacity: {cpu: "16"}
  allocatable: {cpu: "16"}
  clusterClaims: [{name: cloud, value: gcp}]
---
apiVersion: cluster.open-cluster-management.io/v1alpha1
kind: AddOnPlacementScore
metadata: {name: usage, namespace: eu-3}
status: {scores: [{name: idle, value: 60}]}
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: us-1
  labels: {cluster.open-cluster-management.io/clusterset: demo, env: prod, region: us, zone: a}
  annotations: {berth.dev/health: external}
spec: {hubAcceptsClient: true}
status:
  version: {kubernetes: v1.32.6}
  capacity: {cpu: "48"}
  allocatable: {cpu: "48"}
  clusterClaims: [{name: cloud, value: aws}]
---
apiVersion: cluster.open-cluster-management.io/v1alpha1
kind: AddOnPlacementScore
metadata: {name: usage, namespace: us-1}
status: {scores: [{name: idle, value: -40}]}
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: us-2
  labels: {cluster.open-cluster-management.io/clusterset: demo, env: prod, region: us, zone: b}
  annotations: {berth.dev/health: external}
spec: {hubAcceptsClient: true, taints: [{key: maintenance, effect: NoSelect}]}
status:
  version: {kubernetes: v1.33.4}
  capacity: {cpu: "96"}
  allocatable: {cpu: "96"}
  clusterClaims: [{name: cloud, value: gcp}]
---
apiVersion: cluster.open-cluster-management.io/v1alpha1
kind: AddOnPlacementScore
metadata: {name: usage, namespace: us-2}
status: {scores: [{name: idle, value: 70}]}
---
apiVersion: cluster.open-cluster-management.io/v1
kind: ManagedCluster
metadata:
  name: dev-1
  labels: {cluster.open-cluster-management.io/clusterset: demo, env: dev, region: eu, zone: a}
  annotations: {berth.dev/health: external}
spec: {hubAcceptsClient: true, taints: [{key: shared, effect: PreferNoSelect}]}
status:
  version: {kubernetes: v1.34.0}
  capacity: {cpu: "8"}
  allocatable: {cpu: "8"}
  clusterClaims: [{name: cloud, value: gcp}]
---
apiVersion: cluster.open-cluster-management.io/v1alpha1
kind: AddOnPlacementScore
metadata: {name: usage, namespace: dev-1}
status: {scores: [{name: idle, value: 100}]}
