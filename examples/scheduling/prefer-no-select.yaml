# The idlest cluster is dev-1, but its PreferNoSelect taint puts it last.
# Decision: eu-2
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata: {name: prefer-no-select, namespace: demo}
spec:
  numberOfClusters: 1
  prioritizerPolicy:
    mode: Exact
    configurations:
      - scoreCoordinate:
          type: AddOn
          addOn: {resourceName: usage, scoreName: idle}
