# Adds what has changed to the backup in LOCATION, every hour. Its pod waits until the Secret
# terse-backups and the ConfigMap terse-authorities exist.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: terse-backup
  labels: {app.kubernetes.io/name: terse-backup}
spec:
  schedule: 0 * * * *
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # Each attempt continues the backup that the one before left unfinished.
      backoffLimit: 3
      ttlSecondsAfterFinished: 86400
      template:
        metadata:
          labels: {app.kubernetes.io/name: terse-backup}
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
            - name: backup
              image: terse
              args:
                - backup
                - $(LOCATION)
                - --incremental
                - --keep=7d
                - --join=terse-node-0.terse-node:7000,terse-node-1.terse-node:7000,terse-node-2.terse-node:7000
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
