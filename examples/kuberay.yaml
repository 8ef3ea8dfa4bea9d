# A search as a RayJob, for KubeRay 1.6 or later. It has not been run. See docs/guide/cluster.md.
#
# Fill in IMAGE, which has mscgl installed, a volume claim `mscgl-data` that holds the stream, and a secret
# `mscgl-bucket` with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Then: kubectl apply -f examples/kuberay.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: mscgl
spec:
  entrypoint: mscgl learn /data/shop --preset search --out s3://bucket/shop
  backoffLimit: 3  # each try has a new cluster, which resumes the run from its URI
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {disable-usage-stats: "true"}
      template:
        spec:
          containers:
            - name: head
              image: IMAGE
              env: &environment
                - {name: RAY_worker_niceness, value: "0"}
              envFrom:
                - secretRef: {name: mscgl-bucket}
              resources: &resources  # Ray counts a pod's cores and memory by its limits
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: data, mountPath: /data, readOnly: true}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: mscgl-data}
    workerGroupSpecs:
      - groupName: trials
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: IMAGE
                env: *environment
                resources: *resources
