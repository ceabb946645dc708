# Runs one ugc on each node. It serves metrics on port 19464, keeps a history in the node's
# /var/lib/ugc, and logs pauses and stalls from 100 ms.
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
      # ugc does not call the Kubernetes API.
      automountServiceAccountToken: false
      # Removing the probes of many processes takes time, most of all before Linux 6.10.
      terminationGracePeriodSeconds: 120
      nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}
      tolerations:
        - operator: Exists
      containers:
        - name: ugc
          # Build the image from the Containerfile, push it, and put its name here.
          image: registry.example/ugc
          args:
            # On IPv6 and IPv4.
            - --listen=[::]:19464
            - --history=/var/lib/ugc
            - --by=service
            - --minimum=100
            - --details
            - --why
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
            # ugc reads the runtimes' files in other containers, which AppArmor and SELinux allow
            # only to a privileged container.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            # ugc learns the pods' names from the names of these folders. It reads no logs.
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            - {name: history, mountPath: /var/lib/ugc}
      volumes:
        - name: pod-logs
          hostPath: {path: /var/log/pods}
        - name: history
          hostPath: {path: /var/lib/ugc, type: DirectoryOrCreate}
