# Production clusters on AWS, and any development cluster.
# Decision: dev-1 eu-1 eu-2 us-1
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata: {name: predicates, namespace: demo}
spec:
  predicates:
    - requiredClusterSelector:
        labelSelector:
          matchLabels: {env: prod}
        claimSelector:
          matchExpressions:
            - {key: cloud, operator: In, values: [aws]}
    - requiredClusterSelector:
        labelSelector:
          matchLabels: {env: dev}
