// Package recipes tries the proxy configs under examples against the real HAProxy
// and nginx, as child processes on loopback. Outside CI, a test skips if its proxy is not in PATH.
package recipes
