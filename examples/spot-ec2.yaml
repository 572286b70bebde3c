# EC2 Spot Instances. The two-minute notice comes through instance metadata,
# which lastout does not read; keep whatever drains the node on it. This covers
# the shutdown that follows, for which AWS names no exact limit.
node:
  grace: 110s
  # The node never returns, so start the replacements at once. Needs the gate.
  evict: true
