# Unit tests of the chart's alerts, for `promtool test rules`.
rule_files: [chart/files/alerts.yaml]
tests:
  - name: a lasting path failure fires one alert, and a short one none
    interval: 1m
    input_series:
      - series: http01_proxy_operator_path_verified{vip="192.0.2.100"}
        values: 0x40
      - series: http01_proxy_operator_path_verified{vip="2001:db8::100"}
        values: 1x30 0x5 1x5
      - series: http01_proxy_operator_condition{type="Degraded", status="True", reason="IngressDown"}
        values: 1x40
    alert_rule_test:
      - {alertname: HTTP01ProxyPathFailing, eval_time: 9m}
      - {alertname: HTTP01ProxyDegraded, eval_time: 35m}
      - alertname: HTTP01ProxyPathFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, vip: 192.0.2.100}
            exp_annotations:
              summary: A challenge to 192.0.2.100 does not get its answer, so the API's certificate cannot be renewed.
              runbook_url: docs/troubleshooting.md#the-path-fails

  - name: a VIP may move, but not vanish
    interval: 1m
    input_series:
      - series: http01_proxy_vip_held{vip="192.0.2.100", pod="a"}
        values: 1x4 0x35
      - series: http01_proxy_vip_held{vip="192.0.2.100", pod="b"}
        values: 0x4 1x15 0x20
    alert_rule_test:
      - {alertname: HTTP01ProxyVIPNotHeld, eval_time: 20m}
      - alertname: HTTP01ProxyVIPNotHeld
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, vip: 192.0.2.100}
            exp_annotations:
              summary: No node with an agent holds the API VIP 192.0.2.100.
              runbook_url: docs/troubleshooting.md#no-agent-holds-a-vip

  - name: steady drops fire, and one burst does not
    interval: 1m
    input_series:
      - series: http01_proxy_guard_drops_total{hook="tc", budget="total"}
        values: 0+600x20
      - series: http01_proxy_guard_drops_total{hook="tc", budget="source"}
        values: 0 5000x20
    alert_rule_test:
      - alertname: HTTP01ProxyGuardDropping
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: info, budget: total}
            exp_annotations:
              summary: The flood guard keeps dropping connections that exceed the total budget.
              runbook_url: docs/troubleshooting.md#the-guard-is-dropping

  - name: drops fire only on an agent whose data path does not answer
    interval: 1m
    input_series:
      - series: http01_proxy_guard_drops_total{pod="a", hook="tc", budget="total"}
        values: 0+600x20
      - series: http01_proxy_data_path_answering{pod="a"}
        values: 1x20
      - series: http01_proxy_guard_drops_total{pod="b", hook="tc", budget="source"}
        values: 0+600x20
      - series: http01_proxy_data_path_answering{pod="b"}
        values: 0x20
    alert_rule_test:
      - alertname: HTTP01ProxyGuardDropping
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: info, budget: source}
            exp_annotations:
              summary: The flood guard keeps dropping connections that exceed the source budget.
              runbook_url: docs/troubleshooting.md#the-guard-is-dropping

  - name: a lasting warning fires, and a passing one does not
    interval: 1m
    input_series:
      - series: http01_proxy_warnings{kind="unguarded"}
        values: 2x20
      - series: http01_proxy_warnings{kind="dnat"}
        values: 0x9 1x5 0x5
    alert_rule_test:
      - alertname: HTTP01ProxyAgentWarning
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, kind: unguarded}
            exp_annotations:
              summary: An agent has a warning of kind unguarded about its node, which `proxy-agent status` explains.
              runbook_url: docs/troubleshooting.md#an-agent-warns

  - name: agents that never start are noticed
    interval: 1m
    input_series:
      - series: http01_proxy_operator_condition{type="Degraded", status="True", reason="PodsRefused"}
        values: 1x40
    alert_rule_test:
      - alertname: HTTP01ProxyDegraded
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, reason: PodsRefused}
            exp_annotations:
              summary: The HTTP01Proxy is degraded, with reason PodsRefused.
              runbook_url: docs/troubleshooting.md#the-agents-do-not-run

  - name: an overdue certificate warns once, and is critical in its last three days
    interval: 1m
    input_series:
      - series: http01_proxy_operator_condition{type="CertificateCurrent", status="False", reason="RenewalOverdue"}
        values: 1x120
      - series: http01_proxy_operator_condition{type="Degraded", status="True", reason="RenewalOverdue"}
        values: 1x120
      # Three days and one hour after the test begins.
      - series: http01_proxy_operator_certificate_expiry_seconds{host="api.cluster.example"}
        values: 262800x120
    alert_rule_test:
      - {alertname: HTTP01ProxyCertificateOverdue, eval_time: 9m}
      - {alertname: HTTP01ProxyCertificateExpiring, eval_time: 55m}
      - {alertname: HTTP01ProxyDegraded, eval_time: 55m}
      - alertname: HTTP01ProxyCertificateOverdue
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The certificate that the API serves should have been renewed by now.
              runbook_url: docs/troubleshooting.md#the-certificate-is-overdue
      - alertname: HTTP01ProxyCertificateExpiring
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: critical, host: api.cluster.example}
            exp_annotations:
              summary: The API's certificate for api.cluster.example has expired, or will within three days.
              runbook_url: docs/troubleshooting.md#the-certificate-is-overdue

  - name: a short-lived certificate that is renewed in time fires nothing
    interval: 1m
    input_series:
      - series: http01_proxy_operator_condition{type="CertificateCurrent", status="True", reason="CertificateValid"}
        values: 1x30
      - series: http01_proxy_operator_certificate_expiry_seconds{host="api.cluster.example"}
        values: 172800x30
    alert_rule_test:
      - {alertname: HTTP01ProxyCertificateOverdue, eval_time: 30m}
      - {alertname: HTTP01ProxyCertificateExpiring, eval_time: 30m}

  - name: a change of root warns for a day, also while the operator restarts
    interval: 5m
    input_series:
      # It changes one hour after the test begins.
      - series: http01_proxy_operator_certificate_root_change_seconds{pod="first"}
        values: 0x11 3600x11 stale
      - series: http01_proxy_operator_certificate_root_change_seconds{pod="second"}
        values: _x26 3600x290
    alert_rule_test:
      - {alertname: HTTP01ProxyCertificateRootChanged, eval_time: 55m}
      - alertname: HTTP01ProxyCertificateRootChanged
        eval_time: 2h5m
        exp_alerts: &root-changed
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A renewal has changed the root of the API's certificate, so clients that lack the new one are locked out.
              runbook_url: docs/troubleshooting.md#the-root-has-changed
      - {alertname: HTTP01ProxyCertificateRootChanged, eval_time: 24h55m, exp_alerts: *root-changed}
      - {alertname: HTTP01ProxyCertificateRootChanged, eval_time: 25h5m}

  - name: handshakes may fail while API servers restart, but not for hours
    interval: 1m
    input_series:
      - series: http01_proxy_operator_condition{type="CertificateCurrent", status="Unknown", reason="HandshakeFailed"}
        values: 1x400
    alert_rule_test:
      - {alertname: HTTP01ProxyCertificateUnknown, eval_time: 5h}
      - alertname: HTTP01ProxyCertificateUnknown
        eval_time: 6h5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The operator cannot fetch the API's certificate, so it would not notice a missed renewal.
              runbook_url: docs/troubleshooting.md#the-certificate-is-unknown

  - name: a standby may take over, but one that never does is no operator
    interval: 1m
    input_series:
      - series: http01_proxy_operator_leader{pod="a"}
        values: 1x10 stale
      - series: http01_proxy_operator_leader{pod="b"}
        values: 0x12 1x20 0x30 stale
    alert_rule_test:
      - {alertname: HTTP01ProxyOperatorAbsent, eval_time: 30m}
      - alertname: HTTP01ProxyOperatorAbsent
        eval_time: 55m
        exp_alerts: &absent
          - exp_labels: {severity: warning, namespace: RELEASE_NAMESPACE}
            exp_annotations:
              summary: No http01-proxy operator is at work, or Prometheus cannot scrape it, so nothing watches the API's certificate.
              runbook_url: docs/troubleshooting.md#the-operator-is-absent
      - {alertname: HTTP01ProxyOperatorAbsent, eval_time: 2h, exp_alerts: *absent}

  - name: an upgrade has a quarter of an hour for its second command
    interval: 1m
    input_series:
      - series: http01_proxy_operator_migration_pending{namespace="proxy"}
        values: 1x30 0x10
    alert_rule_test:
      - {alertname: HTTP01ProxyMigrationPending, eval_time: 10m}
      - alertname: HTTP01ProxyMigrationPending
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: proxy}
            exp_annotations:
              summary: An upgrade is unfinished, so nothing watches the API's certificate. Run `proxy-operator migrate`.
              runbook_url: docs/troubleshooting.md#an-upgrade-is-unfinished
      - {alertname: HTTP01ProxyMigrationPending, eval_time: 35m}

  - name: a deleted HTTP01Proxy fires, and one that waits for its migration does not
    interval: 1m
    input_series:
      - series: http01_proxy_operator_leader{namespace="proxy"}
        values: 1x70
      - series: http01_proxy_operator_condition{namespace="proxy", type="Ready", status="True"}
        values: 1x20 stale
      - series: http01_proxy_operator_migration_pending{namespace="proxy"}
        values: 0x40 1x30
    alert_rule_test:
      - {alertname: HTTP01ProxyMissing, eval_time: 20m}
      - alertname: HTTP01ProxyMissing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: proxy}
            exp_annotations:
              summary: There is no HTTP01Proxy, so no agent runs and the API's certificate cannot be renewed.
              runbook_url: docs/troubleshooting.md#there-is-no-http01proxy
      - {alertname: HTTP01ProxyMissing, eval_time: 60m}
