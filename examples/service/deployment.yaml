# Runs main.go. To check it:
#   lastcall check --grace 45s --pre-stop 0 --withdraw 5s deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
spec:
  replicas: 3
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0 # an old pod goes only once a new one is ready
      maxSurge: 1
  selector:
    matchLabels:
      app: billing
  template:
    metadata:
      labels:
        app: billing
    spec:
      # The worker's Grace. It waits for the routers itself, so there is no preStop.
      terminationGracePeriodSeconds: 45
      containers:
        - name: billing
          image: registry.example.com/billing:1.0.0
          command: ["/service"] # no shell, so SIGTERM reaches the worker
          env:
            - name: KAFKA_ADDRS
              value: kafka:9092
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: billing, key: database-url}
          ports:
            - {name: http, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          startupProbe:
            httpGet: {path: /startupz, port: probes}
            periodSeconds: 2
            failureThreshold: 35 # 70 s, to outlast the StartTimeout of 60 s
          livenessProbe:
            httpGet: {path: /livez, port: probes}
            periodSeconds: 10
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
            failureThreshold: 2
          resources:
            requests: {cpu: 100m, memory: 128Mi}
---
# Limits evictions, as in a node drain. Rollouts follow the strategy above.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: billing
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: billing
---
# The probe port stays out of the Service: it also serves the status and the controls.
apiVersion: v1
kind: Service
metadata:
  name: billing
spec:
  selector:
    app: billing
  ports:
    - {name: http, port: 80, targetPort: http}
