# One image holds the operator and the agent. `cargo xtask image --push` puts it in your registry.
image:
  # Required, as in registry.example.com/http01-proxy.
  repository: ""
  # The chart's appVersion if empty. "latest" is refused.
  tag: ""
  # As in sha256:0123...; it takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# Whether the cluster is OpenShift: true, false, or auto to ask it. Set it where Helm renders with no
# cluster, as for git. It turns on the SCC and the monitoring.
openshift: auto

agent:
  # default: not root, with BPF, NET_ADMIN and PERFMON, under the runtime's seccomp profile. On
  #   OpenShift 4.16 and 4.17, whose profile denies bpf(), it means seccomp-unconfined.
  # seccomp-unconfined: the same without seccomp, for runtimes whose profile denies bpf().
  # privileged: a privileged container, as the last resort.
  securityProfile: default

scc:
  # The agents' SecurityContextConstraints and its binding: true, false, or auto, which means
  # true on OpenShift.
  create: auto

operator:
  # One is enough: agents serve without it. Further replicas stand by.
  replicas: 1
  logLevel: info
  logFormat: text
  pathCheckIntervalSeconds: 60
  # Further variables, such as HTTPS_PROXY and NO_PROXY for the operator's own API calls: a list as
  # in a pod, or a map of names to values.
  env:
  nodeSelector: {}
  tolerations:
    - key: node-role.kubernetes.io/control-plane
      operator: Exists
    - key: node-role.kubernetes.io/master
      operator: Exists
  resources:
    requests:
      cpu: 5m
      memory: 16Mi
    limits:
      memory: 64Mi

# These need the Prometheus Operator's CRDs. The first three are true, false, or auto, which means
# true on OpenShift.
monitoring:
  # ServiceMonitors, and their Services, for the operator and the agents.
  monitors: auto
  # A PrometheusRule with the alerts.
  rules: auto
  # With monitors, a Role that lets OpenShift's own Prometheus find them in this namespace.
  platformRole: auto
  # Labels by which your Prometheus selects both.
  labels: {}
  # Where your staff can read the manual's troubleshooting page. Each alert links to its entry.
  runbookURL: docs/troubleshooting.md
