groups:
  - name: http01-proxy
    rules:
      - alert: HTTP01ProxyPathFailing
        expr: max by (namespace, vip) (http01_proxy_operator_path_verified) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A challenge to {{ $labels.vip }} does not get its answer, so the API's certificate cannot be renewed.
          runbook_url: docs/troubleshooting.md#the-path-fails
      - alert: HTTP01ProxyVIPNotHeld
        expr: max by (namespace, vip) (http01_proxy_vip_held) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: No node with an agent holds the API VIP {{ $labels.vip }}.
          runbook_url: docs/troubleshooting.md#no-agent-holds-a-vip
      # Where the data path answers challenges, a validator needs no budget, so drops do it no harm.
      - alert: HTTP01ProxyGuardDropping
        expr: |-
          sum by (namespace, budget) (
            rate(http01_proxy_guard_drops_total[5m])
            unless ignoring (hook, budget) http01_proxy_data_path_answering == 1
          ) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: The flood guard keeps dropping connections that exceed the {{ $labels.budget }} budget.
          runbook_url: docs/troubleshooting.md#the-guard-is-dropping
      - alert: HTTP01ProxyAgentWarning
        expr: max by (namespace, kind) (http01_proxy_warnings) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An agent has a warning of kind {{ $labels.kind }} about its node, which `proxy-agent status` explains.
          runbook_url: docs/troubleshooting.md#an-agent-warns
      # For each cause that has no alert of its own, such as agents that never start.
      - alert: HTTP01ProxyDegraded
        expr: |-
          max by (namespace, reason) (http01_proxy_operator_condition{type="Degraded", status="True", reason!~"RenewalOverdue|CertificateExpired"})
          unless on (namespace) http01_proxy_operator_path_verified == 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The HTTP01Proxy is degraded, with reason {{ $labels.reason }}.
          runbook_url: docs/troubleshooting.md#the-agents-do-not-run
      - alert: HTTP01ProxyCertificateOverdue
        expr: max by (namespace) (http01_proxy_operator_condition{type="CertificateCurrent", status="False"})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The certificate that the API serves should have been renewed by now.
          runbook_url: docs/troubleshooting.md#the-certificate-is-overdue
      # A certificate that lasts for a few days is often this near its end, so it must be overdue too.
      - alert: HTTP01ProxyCertificateExpiring
        expr: |-
          min by (namespace, host) (http01_proxy_operator_certificate_expiry_seconds) - time() < 3 * 86400
          and on (namespace) http01_proxy_operator_condition{type="CertificateCurrent", status="False"}
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: The API's certificate for {{ $labels.host }} has expired, or will within three days.
          runbook_url: docs/troubleshooting.md#the-certificate-is-overdue
      # The status keeps the time, and the range bridges a restart of the operator.
      - alert: HTTP01ProxyCertificateRootChanged
        expr: |-
          time() - (max by (namespace) (max_over_time(http01_proxy_operator_certificate_root_change_seconds[15m])) > 0) < 86400
        labels:
          severity: warning
        annotations:
          summary: A renewal has changed the root of the API's certificate, so clients that lack the new one are locked out.
          runbook_url: docs/troubleshooting.md#the-root-has-changed
      - alert: HTTP01ProxyCertificateUnknown
        expr: max by (namespace) (http01_proxy_operator_condition{type="CertificateCurrent", status="Unknown", reason="HandshakeFailed"})
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: The operator cannot fetch the API's certificate, so it would not notice a missed renewal.
          runbook_url: docs/troubleshooting.md#the-certificate-is-unknown
      # A stopped operator leaves its conditions as they were, and most of the alerts above silent.
      - alert: HTTP01ProxyOperatorAbsent
        expr: absent(http01_proxy_operator_leader == 1)
        for: 15m
        labels:
          severity: warning
          # The chart puts its namespace here, as there is no series to take it from.
          namespace: RELEASE_NAMESPACE
        annotations:
          summary: No http01-proxy operator is at work, or Prometheus cannot scrape it, so nothing watches the API's certificate.
          runbook_url: docs/troubleshooting.md#the-operator-is-absent
      - alert: HTTP01ProxyMigrationPending
        expr: max by (namespace) (http01_proxy_operator_migration_pending) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An upgrade is unfinished, so nothing watches the API's certificate. Run `proxy-operator migrate`.
          runbook_url: docs/troubleshooting.md#an-upgrade-is-unfinished
      # Whenever there is one, it has conditions.
      - alert: HTTP01ProxyMissing
        expr: |-
          max by (namespace) (http01_proxy_operator_leader) == 1
          unless on (namespace) http01_proxy_operator_condition
          unless on (namespace) http01_proxy_operator_migration_pending == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: There is no HTTP01Proxy, so no agent runs and the API's certificate cannot be renewed.
          runbook_url: docs/troubleshooting.md#there-is-no-http01proxy
