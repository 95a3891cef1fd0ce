groups:
  - name: http01-proxy
    rules:
      - alert: HTTP01ProxyPathFailing
        expr: max by (namespace, vip) (http01_proxy_operator_path_verified) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A challenge to {{ $labels.vip }} does not reach the ingress, so the API's certificate cannot be renewed.
          runbook_url: docs/troubleshooting.md#the-path-fails
      - alert: HTTP01ProxyVIPNotHeld
        expr: max by (namespace, vip) (http01_proxy_vip_held) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No node with an agent holds the API VIP {{ $labels.vip }}.
          runbook_url: docs/troubleshooting.md#no-agent-holds-a-vip
      - alert: HTTP01ProxyGuardDropping
        expr: sum by (namespace, budget) (rate(http01_proxy_guard_drops_total[5m])) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: The flood guard keeps dropping connections that exceed the {{ $labels.budget }} budget.
          runbook_url: docs/troubleshooting.md#the-guard-is-dropping
      # Where no agent runs, the path is not checked and none of the above can fire.
      - alert: HTTP01ProxyDegraded
        expr: |-
          max by (namespace, reason) (http01_proxy_operator_condition{type="Degraded", status="True"})
          unless on (namespace) http01_proxy_operator_path_verified == 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The HTTP01Proxy is degraded, with reason {{ $labels.reason }}.
          runbook_url: docs/troubleshooting.md#the-agents-do-not-run
