# The two largest clusters that are not under maintenance.
# Decision: eu-1 us-1
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata: {name: prioritizers, namespace: demo}
spec:
  numberOfClusters: 2
  prioritizerPolicy:
    mode: Exact
    configurations:
      - scoreCoordinate: {builtIn: ResourceAllocatableCPU}
