package kit

import (
	"context"

	"github.com/lastout/lastout/daemon"
)

// ShowCordonMark is an [Options.Wrap] that lets the daemon read the cordon's mark on the Node.
func ShowCordonMark(parts *daemon.Parts) { parts.API = markedAPI{parts.API.(*API)} }

type markedAPI struct{ *API }

func (a markedAPI) CordonMarked(context.Context) (bool, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.mode != APIUp {
		return false, errAPIDown
	}
	return a.cordoned, nil
}
