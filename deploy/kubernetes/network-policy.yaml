# Nodes demand the secret of every caller. This also keeps other namespaces from trying.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: terse-node
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: terse-node}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
      ports:
        - port: cluster
    - ports:
        - port: metrics
