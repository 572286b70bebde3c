// Package bench measures what the daemon costs, with no virtual machine. Run it with `make bench`.
package bench
