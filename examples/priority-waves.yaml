# The same groups and times as this kubelet configuration:
#
#   shutdownGracePeriodByPodPriority:
#     - {priority: 0, shutdownGracePeriodSeconds: 60}
#     - {priority: 1000, shutdownGracePeriodSeconds: 120}
#     - {priority: 100000, shutdownGracePeriodSeconds: 10}
node:
  # The waves' 190 s, with room for the 2 s after each step and the final margin.
  grace: 4m
  waves:
    - name: low
      grace: 60s
    - name: middle
      grace: 120s
      share: 55%
      match:
        - minPriority: 1000
    - name: high
      grace: 10s
      share: 15%
      match:
        - minPriority: 100000
