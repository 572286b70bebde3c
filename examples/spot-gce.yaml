# Google Compute Engine Spot VMs. Google presses the power button and allows up
# to 30 s, at best effort. The rest of that is left to the operating system.
node:
  grace: 25s
  # The node never returns, so start the replacements at once. Needs the gate.
  evict: true
