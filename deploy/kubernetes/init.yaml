# Makes the cluster. A second run changes nothing.
apiVersion: batch/v1
kind: Job
metadata:
  name: terse-init
  labels: {app.kubernetes.io/name: terse-init}
spec:
  # Each try waits 30 s for the nodes, whose volumes may take minutes to appear.
  backoffLimit: 10
  # A Job cannot be changed, so one that stayed would fail the next upgrade.
  ttlSecondsAfterFinished: 60
  template:
    metadata:
      labels: {app.kubernetes.io/name: terse-init}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # The links are variables that start with TERSE_, as settings do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: init
          image: terse
          args:
            - init
            - --nodes=terse-node-0.terse-node:7000,terse-node-1.terse-node:7000,terse-node-2.terse-node:7000
          env:
            - name: TERSE_SECRET
              valueFrom:
                secretKeyRef: {name: terse, key: secret}
            - name: TERSE_ADMIN_KEY
              valueFrom:
                secretKeyRef: {name: terse, key: admin-key}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
