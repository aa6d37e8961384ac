# The three idlest, best first, with scores that are written at most every 30 seconds.
# Decision: eu-2 eu-3 eu-1
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata: {name: sort-by-score, namespace: demo}
spec:
  numberOfClusters: 3
  sortBy: Score
  scoreRateLimit: 30s
  prioritizerPolicy:
    mode: Exact
    configurations:
      - scoreCoordinate:
          type: AddOn
          addOn: {resourceName: usage, scoreName: idle}
