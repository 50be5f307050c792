# One run of `taxograft complete` on a cluster that KubeRay creates for it and deletes afterwards.
# Set the image and the bucket, and put the AWS_* variables in the secret: see docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: taxograft-complete
spec:
  # The job requests its workers from the autoscaler: one GPU each or, with `--device cpu`, one core each.
  entrypoint: >-
    taxograft complete s3://my-bucket/taxonomy.csv s3://my-bucket/new-concepts.csv --out s3://my-bucket/runs/first
    --device cuda --workers 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  # KubeRay would also retry invalid input. After a failure of the head node, create the job again: it resumes.
  backoffLimit: 0
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 300
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: head
              image: &image taxograft:0.5.0
              envFrom: &storage
                - secretRef:
                    name: taxograft-storage
              resources:
                requests: &head {cpu: "2", memory: 16Gi}
                limits: *head
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                envFrom: *storage
                resources:
                  requests: &cpu {cpu: "8", memory: 32Gi}
                  limits: *cpu
      # The cores beside each GPU run the CPU tasks.
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 64
        rayStartParams: {}
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                envFrom: *storage
                resources:
                  requests: &gpu {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
                  limits: *gpu
