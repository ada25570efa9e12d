# Needs a secret named tastegraph and an image of your own; docs/deployment.md has the steps.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tastegraph-api
spec:
  replicas: 2
  selector:
    matchLabels: { app: tastegraph-api }
  template:
    metadata:
      labels: { app: tastegraph-api }
    spec:
      # The service would otherwise set TASTEGRAPH_* variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 130
      securityContext: { runAsNonRoot: true }
      volumes: [{ name: data, emptyDir: {} }, { name: tmp, emptyDir: {} }]
      containers:
        - name: api
          image: tastegraph
          args: [serve, --host, 0.0.0.0, --no-trainer]
          envFrom: [{ secretRef: { name: tastegraph } }]
          env:
            # Named here too, so that a pod without it fails to start instead of keeping its own SQLite file.
            - name: TASTEGRAPH_DATABASE_URL
              valueFrom: { secretKeyRef: { name: tastegraph, key: TASTEGRAPH_DATABASE_URL } }
            # The secret's device is the trainer's: only that pod is given a GPU.
            - { name: TASTEGRAPH_DEVICE, value: auto }
          securityContext: { readOnlyRootFilesystem: true }
          volumeMounts: [{ name: data, mountPath: /data }, { name: tmp, mountPath: /tmp }]
          ports: [{ name: http, containerPort: 8000 }]
          resources:
            requests: { cpu: "1", memory: 2Gi }
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 5, failureThreshold: 120 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 5, timeoutSeconds: 10 }
          lifecycle:
            # Requests still arrive for a moment after a pod is told to stop.
            preStop: { exec: { command: [sleep, "5"] } }
---
apiVersion: v1
kind: Service
metadata:
  name: tastegraph
spec:
  selector: { app: tastegraph-api }
  ports: [{ port: 80, targetPort: http }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tastegraph-trainer
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: tastegraph-trainer }
  template:
    metadata:
      labels: { app: tastegraph-trainer }
    spec:
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true }
      volumes: [{ name: data, emptyDir: {} }, { name: tmp, emptyDir: {} }]
      containers:
        - name: trainer
          image: tastegraph
          args: [trainer]
          envFrom: [{ secretRef: { name: tastegraph } }]
          env:
            - name: TASTEGRAPH_DATABASE_URL
              valueFrom: { secretKeyRef: { name: tastegraph, key: TASTEGRAPH_DATABASE_URL } }
          securityContext: { readOnlyRootFilesystem: true }
          volumeMounts: [{ name: data, mountPath: /data }, { name: tmp, mountPath: /tmp }]
          resources:
            requests: { cpu: "2", memory: 8Gi }
            limits: { nvidia.com/gpu: 1 }
