# An unchanged application image, profiled by a sidecar. Needs Kubernetes 1.29 or later.
# It meets the "restricted" pod security standard. Build the ringprof image from the Dockerfile here,
# and put your registry before its name.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      securityContext:
        runAsNonRoot: true
        fsGroup: 4040 # the shared group: it makes the volumes setgid
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: rings
          emptyDir: {medium: Memory, sizeLimit: 128Mi}
        - name: spool
          emptyDir: {sizeLimit: 128Mi}
        - name: library
          emptyDir: {}
      initContainers:
        # Copies the collector for the application to preload, and makes the folder of rings.
        # A volume in memory belongs to root and has the sticky bit, so the exporter could not
        # remove ended hosts' rings from its top level. They go in a folder that the exporter owns.
        - name: prepare
          image: ringprof:0.1.0
          command:
            - sh
            - -c
            - cp /usr/local/lib/libringprof.so.0 /ringprof/ && install -d -m 3777 /volume/rings
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: rings, mountPath: /volume}
            - {name: library, mountPath: /ringprof}
        - name: ringprof-exporter
          image: ringprof:0.1.0
          restartPolicy: Always # a sidecar: it starts before the application, and stops after it
          args:
            - --server=http://pyroscope:4040
            - --spool=/spool/profiles
            - --tag=pod=$(POD_NAME)
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: rings, mountPath: /rings, subPath: rings}
            - {name: spool, mountPath: /spool}
      containers:
        - name: shop
          image: shop:1.0 # any image with glibc 2.36 or later
          securityContext:
            runAsUser: 1000 # needed only if the image names no numeric user other than root
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          env:
            - {name: LD_PRELOAD, value: /ringprof/libringprof.so.0}
            - {name: RINGPROF_SIDECAR, value: /rings}
            - {name: RINGPROF_APP, value: shop}
          volumeMounts:
            - {name: rings, mountPath: /rings, subPath: rings}
            - {name: library, mountPath: /ringprof, readOnly: true}
