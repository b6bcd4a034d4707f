# Runs one shard of a run in each pod of an indexed Job. A pod that is replaced resumes from its
# file. When the Job is complete, run `rollbook merge rollbook.*-of-4.db` on the same volume.
apiVersion: batch/v1
kind: Job
metadata:
  name: rollbook-nightly
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimitPerIndex: 4
  # A shard's file has one owner, so its old pod must be gone before the new one starts.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      # Bad usage, config or data, which a retry cannot fix.
      - action: FailJob
        onExitCodes: { containerName: rollbook, operator: In, values: [2] }
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: rollbook
          # An image of your own with rollbook on its PATH.
          image: rollbook:latest
          workingDir: /results
          command: [rollbook, eval, gsm8k]
          # The 4 is `completions`, which Kubernetes does not tell its pods.
          args: [-m, qwen3, --base-url, "http://vllm:8000/v1", --name, nightly, --shard, auto/4]
          volumeMounts:
            - { name: results, mountPath: /results }
      volumes:
        - name: results
          persistentVolumeClaim:
            # With the access mode ReadWriteMany.
            claimName: rollbook-results
