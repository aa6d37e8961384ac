# Kubernetes 1.33 or later, more than 10 CPUs, and some of them idle.
# Decision: eu-1 eu-3
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata: {name: cel, namespace: demo}
spec:
  predicates:
    - requiredClusterSelector:
        celSelector:
          celExpressions:
            - semver(managedCluster.status.version.kubernetes, true).compareTo(semver("1.33.0")) >= 0
            - quantity(managedCluster.status.allocatable.cpu).isGreaterThan(quantity("10"))
            - managedCluster.scores("usage").exists(s, s.name == "idle" && s.value > 0)
