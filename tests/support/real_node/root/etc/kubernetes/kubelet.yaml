apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
staticPodPath: /etc/kubernetes/manifests
enableServer: false
# Under emulation, a container with a small CPU limit would take half a minute to start.
cpuCFSQuota: false
# Shorter waits. The thresholds of image collection and of eviction are the defaults.
fileCheckFrequency: 2s
imageMinimumGCAge: 60s
evictionPressureTransitionPeriod: 10s
