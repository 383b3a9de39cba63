# For `promtool test rules`. Each alert fires for just what is wrong.
rule_files: [prometheus-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'up{instance="a"}'
        values: '1 0x20'
      - series: 'manyshake_build_info{instance="a"}'
        values: '1 stale'
      - series: 'up{instance="other"}'
        values: '0x21'
    alert_rule_test:
      - {alertname: ManyshakeDown, eval_time: 0m}
      - alertname: ManyshakeDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: "a"}
            exp_annotations:
              summary: "a does not answer on its admin port"
  - interval: 1m
    input_series:
      - series: 'manyshake_site_requests_total{instance="a", site="bad.test", status="5xx"}'
        values: '0+10x20'
      - series: 'manyshake_site_requests_total{instance="a", site="bad.test", status="2xx"}'
        values: '0+50x20'
      - series: 'manyshake_site_requests_total{instance="a", site="good.test", status="5xx"}'
        values: '0+10x20'
      - series: 'manyshake_site_requests_total{instance="a", site="good.test", status="2xx"}'
        values: '0+1000x20'
    alert_rule_test:
      - {alertname: ManyshakeSiteFailing, eval_time: 0m}
      - alertname: ManyshakeSiteFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: "a", site: "bad.test"}
            exp_annotations:
              summary: "Over 5 % of the requests to bad.test get a 5xx"
  - interval: 1m
    input_series:
      - series: 'manyshake_site_request_duration_seconds_bucket{instance="a", site="slow.test", le="2.5"}'
        values: '0+50x20'
      - series: 'manyshake_site_request_duration_seconds_bucket{instance="a", site="slow.test", le="10"}'
        values: '0+100x20'
      - series: 'manyshake_site_request_duration_seconds_bucket{instance="a", site="slow.test", le="+Inf"}'
        values: '0+100x20'
      - series: 'manyshake_site_request_duration_seconds_bucket{instance="a", site="quick.test", le="2.5"}'
        values: '0+99x20'
      - series: 'manyshake_site_request_duration_seconds_bucket{instance="a", site="quick.test", le="10"}'
        values: '0+100x20'
      - series: 'manyshake_site_request_duration_seconds_bucket{instance="a", site="quick.test", le="+Inf"}'
        values: '0+100x20'
    alert_rule_test:
      - {alertname: ManyshakeSiteSlow, eval_time: 0m}
      - alertname: ManyshakeSiteSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a", site: "slow.test"}
            exp_annotations:
              summary: "A tenth of the requests to slow.test take over 2.5 s"
  - interval: 1m
    input_series:
      - series: 'manyshake_backend_up{instance="a", backend="http://app:80"}'
        values: '1 0x20'
      - series: 'manyshake_backend_up{instance="a", backend="http://back:80"}'
        values: '0x10 1x10'
    alert_rule_test:
      - {alertname: ManyshakeBackendDown, eval_time: 0m}
      - alertname: ManyshakeBackendDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: "a", backend: "http://app:80"}
            exp_annotations:
              summary: "The backend http://app:80 is down"
  - interval: 1m
    input_series:
      - series: 'manyshake_backend_up{instance="a", backend="http://app:80"}'
        values: '1x20'
      - series: 'manyshake_backend_down_since_timestamp_seconds{instance="a", backend="http://app:80", address="10.0.0.1:80", cause="backend_refused"}'
        values: '60x20'
      - series: 'manyshake_backend_requests_total{instance="a", backend="http://app:80", address="10.0.0.1:80", status="2xx"}'
        values: '7x20'
      - series: 'manyshake_backend_down_since_timestamp_seconds{instance="a", backend="http://app:80", address="[::1]:80", cause="backend_refused"}'
        values: '60x20'
      - series: 'manyshake_backend_requests_total{instance="a", backend="http://app:80", address="[::1]:80", status="2xx"}'
        values: '0x20'
    alert_rule_test:
      - {alertname: ManyshakeAddressDown, eval_time: 0m}
      - alertname: ManyshakeAddressDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a", backend: "http://app:80", address: "10.0.0.1:80", cause: "backend_refused"}
            exp_annotations:
              summary: "10.0.0.1:80 of http://app:80 is down: backend_refused"
  - interval: 1m
    input_series:
      - series: 'manyshake_backend_queued_requests{instance="a", backend="http://app:80"}'
        values: '3x20'
      - series: 'manyshake_backend_queued_requests{instance="a", backend="http://burst:80"}'
        values: '0x19 9'
    alert_rule_test:
      - alertname: ManyshakeBackendQueueing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a", backend: "http://app:80"}
            exp_annotations:
              summary: "Requests keep waiting for the max_requests of http://app:80"
  - interval: 1m
    input_series:
      - series: 'manyshake_handshakes_total{instance="a"}'
        values: '0+60x20'
      - series: 'manyshake_handshake_failures_total{instance="a", cause="client_certificate_expired"}'
        values: '0+30x20'
      - series: 'manyshake_handshake_failures_total{instance="a", cause="protocol_version"}'
        values: '0+2x20'
      - series: 'manyshake_handshake_failures_total{instance="a", cause="not_tls"}'
        values: '0+900x20'
    alert_rule_test:
      - {alertname: ManyshakeClientsRefused, eval_time: 0m}
      - alertname: ManyshakeClientsRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a", cause: "client_certificate_expired"}
            exp_annotations:
              summary: "Many handshakes fail: client_certificate_expired"
  - interval: 1m
    input_series:
      - series: 'manyshake_refused_connections_total{instance="a"}'
        values: '0x20'
      - series: 'manyshake_refused_requests_total{instance="a"}'
        values: '0x20'
      - series: 'manyshake_handshake_failures_total{instance="a", reason="evicted", cause="evicted"}'
        values: '0+1x20'
    alert_rule_test:
      - {alertname: ManyshakeOverloaded, eval_time: 0m}
      - alertname: ManyshakeOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: "a"}
            exp_annotations:
              summary: "a turns clients away at one of its limits"
  - interval: 1m
    input_series:
      - series: 'manyshake_memory_bytes{instance="a"}'
        values: '95x20'
      - series: 'manyshake_memory_limit_bytes{instance="a"}'
        values: '100x20'
    alert_rule_test:
      - {alertname: ManyshakeMemoryShort, eval_time: 0m}
      - alertname: ManyshakeMemoryShort
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a"}
            exp_annotations:
              summary: "a is near limits.memory"
  - interval: 1m
    input_series:
      - series: 'manyshake_configuration_stale{instance="a"}'
        values: '0 1x20'
    alert_rule_test:
      - {alertname: ManyshakeReloadFailed, eval_time: 0m}
      - alertname: ManyshakeReloadFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a"}
            exp_annotations:
              summary: "a runs on its old settings or keys; its status page says why"
  - interval: 1m
    input_series:
      - series: 'manyshake_last_upgrade_successful{instance="a"}'
        values: '1 0x20'
    alert_rule_test:
      - {alertname: ManyshakeUpgradeFailed, eval_time: 0m}
      - alertname: ManyshakeUpgradeFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a"}
            exp_annotations:
              summary: "The new process of a did not start"
  - interval: 1m
    input_series:
      - series: 'manyshake_certificate_expiry_timestamp_seconds{instance="a", name="soon.test"}'
        values: '864000x20'
      - series: 'manyshake_certificate_expiry_timestamp_seconds{instance="a", name="later.test"}'
        values: '2592000x20'
    alert_rule_test:
      - {alertname: ManyshakeCertificateExpiring, eval_time: 0m}
      - alertname: ManyshakeCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a", name: "soon.test"}
            exp_annotations:
              summary: "The certificate of soon.test expires within 14 days"
  - interval: 1m
    input_series:
      - series: 'manyshake_certificate_expiry_timestamp_seconds{instance="a", name="old.test"}'
        values: '60x20'
      - series: 'manyshake_certificate_expiry_timestamp_seconds{instance="a", name="soon.test"}'
        values: '864000x20'
    alert_rule_test:
      - {alertname: ManyshakeCertificateExpired, eval_time: 0m}
      - alertname: ManyshakeCertificateExpired
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: "a", name: "old.test"}
            exp_annotations:
              summary: "The certificate of old.test has expired"
  - interval: 1m
    input_series:
      - series: 'manyshake_certificate_made_up{instance="a", name="new.test"}'
        values: '1x20'
    alert_rule_test:
      - {alertname: ManyshakeCertificateMadeUp, eval_time: 0m}
      - alertname: ManyshakeCertificateMadeUp
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a", name: "new.test"}
            exp_annotations:
              summary: "new.test has a made-up certificate, which no client trusts"
  - interval: 1m
    input_series:
      - series: 'manyshake_acme_failures_total{instance="a"}'
        values: '0+1x20'
    alert_rule_test:
      - {alertname: ManyshakeAcmeFailing, eval_time: 0m}
      - alertname: ManyshakeAcmeFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a"}
            exp_annotations:
              summary: "a cannot get a certificate; its status page says why"
  - interval: 1m
    input_series:
      - series: 'manyshake_client_crl_expiry_timestamp_seconds{instance="a", file="a.crl"}'
        values: '3600x20'
      - series: 'manyshake_client_crl_expiry_timestamp_seconds{instance="a", file="b.crl"}'
        values: '864000x20'
    alert_rule_test:
      - alertname: ManyshakeCrlExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a", file: "a.crl"}
            exp_annotations:
              summary: "a.crl expires within a day, and its clients will be refused"
  - interval: 1m
    input_series:
      - series: 'manyshake_provider_faults_total{instance="a", provider="gpu"}'
        values: '0x15 1x5'
      - series: 'manyshake_provider_faults_total{instance="a", provider="simd"}'
        values: '0x20'
    alert_rule_test:
      - {alertname: ManyshakeProviderFaults, eval_time: 0m}
      - alertname: ManyshakeProviderFaults
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a", provider: "gpu"}
            exp_annotations:
              summary: "The provider gpu has failed"
  - interval: 1m
    input_series:
      - series: 'manyshake_access_log_dropped_lines_total{instance="a"}'
        values: '0x15 9x5'
    alert_rule_test:
      - {alertname: ManyshakeAccessLogDropping, eval_time: 0m}
      - alertname: ManyshakeAccessLogDropping
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a"}
            exp_annotations:
              summary: "The access log of a loses lines"
  - interval: 1m
    input_series:
      - series: 'manyshake_panics_total{instance="a"}'
        values: '0x15 1x5'
    alert_rule_test:
      - {alertname: ManyshakePanics, eval_time: 0m}
      - alertname: ManyshakePanics
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: "a"}
            exp_annotations:
              summary: "A bug has ended a connection of a; its log has the details"
