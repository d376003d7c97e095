# See docs/operations/deploy.md. The Secret `terse` is made by hand, so that it is never in a file here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: terse

resources:
  - nodes.yaml
  - routers.yaml
  - network-policy.yaml
  - backup.yaml
  # Templates of Jobs, which run only on request.
  - init.yaml
  - restore.yaml

images:
  - name: terse
    newName: registry.example.com/terse
    newTag: 0.2.0

# Any setting of a node or router, as a variable. A change here restarts the pods in turn.
configMapGenerator:
  - name: terse-settings
    literals:
      - TERSE_JOIN=terse-node-0.terse-node:7000,terse-node-1.terse-node:7000,terse-node-2.terse-node:7000
      - TERSE_METRICS_LISTEN=0.0.0.0:9000
      - TERSE_LOG_FORMAT=json
      - TERSE_BASE_URL=
      - TERSE_MEMORY=2GiB
      - TERSE_CACHE_SIZE=512MiB
      # The addresses of your Ingress, which must write X-Forwarded-For. Whoever is listed here can
      # claim any client's address, so leave out other pods.
      - TERSE_TRUSTED_PROXIES=
