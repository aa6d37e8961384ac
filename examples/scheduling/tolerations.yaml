# The US clusters, also during the first hour of maintenance.
# Decision: us-1 us-2
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata: {name: tolerations, namespace: demo}
spec:
  predicates:
    - requiredClusterSelector:
        labelSelector:
          matchLabels: {region: us}
  tolerations:
    - {key: maintenance, operator: Exists, tolerationSeconds: 3600}
