# Keeps `checkout` on two to six clusters, each using about one and a half times its cpu request.
# Its pods carry the labels berth.dev/placement=checkout and berth.dev/placement-namespace=default.
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSetBinding
metadata:
  name: global
  namespace: default
spec:
  clusterSet: global
---
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata:
  name: checkout
  namespace: default
spec:
  numberOfClusters: 2
  demand:
    requests.cpu: "2"
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: checkout
  namespace: default
spec:
  scaleTargetRef:
    apiVersion: cluster.open-cluster-management.io/v1beta1
    kind: Placement
    name: checkout
  minReplicas: 2
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 150
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 600
