apiVersion: apps/v1
kind: Deployment
metadata:
  name: stoprule
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would add variables that start with the server's own prefix.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: stoprule
      containers:
        - name: stoprule
          image: stoprule
          args: [serve, --listen, "0.0.0.0:50051", --http, "0.0.0.0:9464", --tokens, /etc/stoprule/tokens.toml]
          env:
            - name: STOPRULE_DB
              valueFrom:
                secretKeyRef:
                  name: stoprule
                  key: db
          ports:
            - name: grpc
              containerPort: 50051
            - name: http
              containerPort: 9464
          # gRPC probes do not speak TLS, so these manifests leave TLS to a mesh or a gateway. With --tls-cert, probe
          # readiness with httpGet on /healthz and the scheme HTTPS, and liveness with tcpSocket.
          # The ports open before a migration, and "liveness" answers throughout it.
          startupProbe:
            grpc:
              port: 50051
              service: liveness
            periodSeconds: 2
            failureThreshold: 150
          # "liveness" ignores the store: restarting the server would not bring PostgreSQL back.
          livenessProbe:
            grpc:
              port: 50051
              service: liveness
            timeoutSeconds: 5
          readinessProbe:
            grpc:
              port: 50051
            periodSeconds: 2
            timeoutSeconds: 2
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"] # Time for the Service to stop sending new connections here.
          resources:
            requests:
              cpu: "1"
              memory: 512Mi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tokens
              mountPath: /etc/stoprule
              readOnly: true
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: tokens
          secret:
            secretName: stoprule
            defaultMode: 0440
            items:
              - key: tokens.toml
                path: tokens.toml
        - name: scratch
          emptyDir: {}
