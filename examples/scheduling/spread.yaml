# Three large clusters, spread over regions and then over the zones of each region.
# Decision: eu-1 eu-3 us-1
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata: {name: spread, namespace: demo}
spec:
  numberOfClusters: 3
  spreadPolicy:
    spreadConstraints:
      - {topologyKey: region, topologyKeyType: Label, whenUnsatisfiable: DoNotSchedule}
      - {topologyKey: zone, topologyKeyType: Label}
  prioritizerPolicy:
    mode: Exact
    configurations:
      - scoreCoordinate: {builtIn: ResourceAllocatableCPU}
