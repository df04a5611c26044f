# A tenant tree for `muster import`.
tenants:
  - name: research
    quota: {nvidia.com/gpu: 24}
    max: {nvidia.com/gpu: 28}
    weight: 2
    tenants:
      - name: vision
        quota: {cpu: 64, nvidia.com/gpu: 8}
        max: {nvidia.com/gpu: 16}
      - name: language
        quota: {cpu: 64, nvidia.com/gpu: 12}
  - name: analytics
    quota: {cpu: 128, nvidia.com/gpu: 8}
    namespaces: [reports, etl]
