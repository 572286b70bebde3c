# Azure Spot VMs. Azure gives 30 s of notice as a Preempt scheduled event, and
# may give none once the operating system is told. lastout does not read those
# events: have their handler run "systemctl poweroff".
node:
  grace: 20s
  # The node never returns, so start the replacements at once. Needs the gate.
  evict: true
