# A canary group, and then waves of two.
# Decision: dev-1 | eu-1 eu-2 | eu-3 us-1
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata: {name: groups, namespace: demo}
spec:
  decisionStrategy:
    groupStrategy:
      clustersPerDecisionGroup: 2
      decisionGroups:
        - groupName: canary
          groupClusterSelector:
            labelSelector:
              matchLabels: {env: dev}
