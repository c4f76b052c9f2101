apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: /var/lib/volume-plugins
tlsCertFile: /run/pki/server.crt
tlsPrivateKeyFile: /run/pki/server.key
authentication:
  x509: {clientCAFile: /run/pki/ca.crt}
maxPods: 200
resolvConf: ""

# The machine's cgroups, firewall and OOM scores stay as they are.
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: 0

# A full disk must neither taint the node nor cost it images, which it cannot pull again.
# With no threshold at all, the kubelet would not enforce an emptyDir's sizeLimit either.
evictionHard: {nodefs.available: 1Mi}
imageGCHighThresholdPercent: 100
volumeStatsAggPeriod: 5s

# Deadlines are noticed only when a pod is synced, by default once a minute.
syncFrequency: 10s
