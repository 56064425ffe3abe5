# wattshedd on each GPU node. Build the image from the Dockerfile beside this, and name it below.
apiVersion: v1
kind: Namespace
metadata:
  name: wattshed
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: wattshedd
  namespace: wattshed
data:
  wattshedd.ini: |
    [access]
    # A pod that takes leases has this among its supplementalGroups.
    group = 9747

    [metrics]
    listen = 0.0.0.0:9747

    # To join a site, with the files from the Secret wattshedd:
    ;[site]
    ;nats = nats://nats.nats.svc:4222
    ;safe_share = 2000 W
    ;credentials = /etc/wattshed-secrets/nats.creds
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: wattshedd
  namespace: wattshed
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: wattshedd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: wattshedd
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9747"
    spec:
      nodeSelector:
        # The GPU Operator changes this label to evict the pod, which would keep it from unloading
        # the driver or changing MIG. Before its version 26.7, use gpu.deploy.device-plugin.
        nvidia.com/gpu.deploy.client: "true"
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      runtimeClassName: nvidia
      priorityClassName: system-node-critical
      hostPID: true # the driver names a GPU's processes by their numbers on the host
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 20
      containers:
        - name: wattshedd
          image: wattshed:0.1.0
          command: [wattshedd, --node, $(NODE_NAME)] # the host's name here is the pod's
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # Every GPU, without taking one from the scheduler.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          ports:
            - {name: metrics, containerPort: 9747}
          # Not /healthz, which fails for one bad GPU while the others are still served.
          readinessProbe:
            exec: {command: [wattshed, status]}
            timeoutSeconds: 5
          # A restart helps a daemon that hangs, or whose GPUs all have trouble and no fresh readings.
          livenessProbe:
            exec:
              command: [sh, -c, 'wattshed status --json | grep -qE "trouble.: *null|age_s.: *[0-2][.]"']
            initialDelaySeconds: 60
            timeoutSeconds: 20
            failureThreshold: 6
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [SYS_ADMIN]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: runtime, mountPath: /run/wattshed}
            - {name: state, mountPath: /var/lib/wattshed}
            - {name: settings, mountPath: /etc/wattshed, readOnly: true}
            - {name: secrets, mountPath: /etc/wattshed-secrets, readOnly: true}
            - {name: pods, mountPath: /var/log/pods, readOnly: true}
      volumes:
        - name: pods # only its folders' names are read, to name pods in a site's reports
          hostPath: {path: /var/log/pods}
        - name: runtime # on the host, so that the journal outlives the pod
          hostPath: {path: /run/wattshed, type: DirectoryOrCreate}
        - name: state # and a site's fallbacks outlive a reboot
          hostPath: {path: /var/lib/wattshed, type: DirectoryOrCreate}
        - name: settings
          configMap: {name: wattshedd}
        - name: secrets
          secret: {secretName: wattshedd, optional: true, defaultMode: 256} # 0400
