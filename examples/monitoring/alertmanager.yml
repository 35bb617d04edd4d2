# Add your pager's and your tracker's settings to the two receivers.
route:
  receiver: ticket
  group_by: [alertname, instance]
  routes:
    - {matchers: ['severity="page"'], receiver: page}
inhibit_rules:
  # One outage, one page.
  - source_matchers: ['alertname="MirrordClusterDown"']
    target_matchers: ['alertname=~"MirrordLagUnknown|MirrordStalled|MirrordGroupSyncStale"']
    equal: [instance]
receivers:
  - name: page
  - name: ticket
