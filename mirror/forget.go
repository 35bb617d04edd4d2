package mirror

import (
	"context"
	"slices"

	"mirrord/internal/control"
)

// Forget drops a topic that the daemon cannot decide on: one that the source no longer lists,
// or that no mirror selects. It gives an outcome for each source that had anything of it.
func (d *Daemon) Forget(ctx context.Context, c ForgetCommand) []Forgotten {
	all := d.unselected.Forget(c)

	for i, source := range d.sources {
		name := source.Kafka().Name
		if !c.Selects(name, c.Topic) {
			continue
		}

		out, found := d.retirement[i].Forget(ctx, c)
		if at := slices.IndexFunc(all, func(f control.Forgotten) bool { return f.Source == name }); at >= 0 {
			out = all[at]
			found = true
			all = slices.Delete(all, at, at+1)
		}
		if out.Error == "" {
			if err := d.retirement[i].ForgetRest(ctx, c, &out); err != nil {
				out.Error = err.Error()
			}
		}
		if found || len(out.StateRemoved)+len(out.StateInUse) > 0 || out.Error != "" {
			all = append(all, out)
		}
	}
	return all
}
