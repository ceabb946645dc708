# One ugc on each node. Its metrics are on port 19464, and pauses of 100 ms or more in its log.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ugc
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ugc}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ugc}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "19464"}
    spec:
      hostPID: true
      # ugc calls no API.
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
      tolerations:
        - operator: Exists
      containers:
        - name: ugc
          # Build it from the Containerfile, push it, and name it here.
          image: registry.example/ugc
          args:
            - --listen=0.0.0.0:19464
            - --by=service
            - --why
            - --stalls
            - --minimum=100
            - --quiet
            - --timestamp
            - --milliseconds
          ports:
            - {name: metrics, containerPort: 19464}
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            # No CPU limit: a throttled ugc would lose events.
            limits: {memory: 512Mi}
          securityContext:
            # AppArmor and SELinux keep any other container from reading its neighbours' files.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            # Only the names of these folders are read. They are the names of the pods.
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
      volumes:
        - name: pod-logs
          hostPath: {path: /var/log/pods}
