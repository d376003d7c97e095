# The template of a Job that creates a cluster from the backup in LOCATION, in place of terse-init:
#   kubectl -n terse create job terse-restore --from=cronjob/terse-restore
apiVersion: batch/v1
kind: CronJob
metadata:
  name: terse-restore
  labels: {app.kubernetes.io/name: terse-restore}
spec:
  suspend: true
  # The 31st of February, so that it does not run even if it is resumed.
  schedule: 0 0 31 2 *
  jobTemplate:
    spec:
      # Each attempt waits for the nodes, whose volumes may take minutes to appear.
      backoffLimit: 10
      ttlSecondsAfterFinished: 86400
      template:
        metadata:
          labels: {app.kubernetes.io/name: terse-restore}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          # Service links would add variables that start with TERSE_, as settings do.
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: restore
              image: terse
              args:
                - restore
                - $(LOCATION)
                # For an earlier state than the newest:
                # - --at=2030-01-31T12:00:00Z
                - --nodes=terse-node-0.terse-node:7000,terse-node-1.terse-node:7000,terse-node-2.terse-node:7000
              # This provides LOCATION and the AWS_ variables.
              envFrom:
                - secretRef: {name: terse-backups}
              env:
                - name: TERSE_SECRET
                  valueFrom:
                    secretKeyRef: {name: terse, key: secret}
              resources:
                requests: {cpu: 500m, memory: 1Gi}
                limits: {memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: authorities, mountPath: /etc/ssl/certs, readOnly: true}
          volumes:
            # The image has no certificate authorities with which to verify an S3 server.
            - name: authorities
              configMap: {name: terse-authorities}
