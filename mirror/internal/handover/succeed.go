package handover

import (
	"cmp"
	"context"

	"mirrord/mirror/internal/state"
)

// succeed starts a request's claim where its predecessor ended.
func (t *Taker) succeed(ctx context.Context, h *state.History, r *Request) error {
	w, prior := r.Writer, h.Current()
	late := &state.Table{}
	var incidents []state.Incident
	w.Position, w.From = r.Origin, r.Origin.Next
	if prior != nil {
		w.Standing = prior.Standing
	}
	switch {
	case r.Reseed:
		w.Hold, w.Foreign, w.ForeignEnd, w.Overtaken, w.Interlude = "", false, 0, nil, nil
		incidents = []state.Incident{{Kind: state.Reseeded, From: w.From, To: w.From, Repeated: r.Span.End - r.Span.Start}}
	case prior != nil && (prior.Keyed || r.Keyed):
		w.Position = *cmp.Or(prior.Then, &prior.Position)
		w.From, w.Foreign, w.ForeignEnd = w.Position.Next, r.Span.End > 0, r.Span.End
	case prior != nil:
		found, err := Examination{t.Cluster, r.route, h, r.Span, Unlimited, w.ID}.Run(ctx)
		if err != nil {
			return err
		}
		incidents = found.Incidents(prior.Claim, prior.NextAfter(found.Settled))
		if late = follow(w, prior, found); found.Foreign > 0 && found.Cut == nil {
			w.Overtaken = cmp.Or(w.Overtaken, new(prior.Checked))
		}
	}
	if prior == nil && !r.Reseed && r.Span.End > r.Span.Start && h.Unstarted(w.ID) == 0 {
		w.Foreign, w.ForeignEnd = true, r.Span.End
		incidents = []state.Incident{{Kind: state.ForeignWriter, From: w.From, To: w.From}}
	}
	base := r.Span.End
	if r.fenced {
		base++ // the marker
	}
	if r.Hold != nil {
		if w.Hold = *r.Hold; w.Hold == state.Promoted {
			w.Boundary = base
		}
	}
	w.Closed = r.Close
	w.Start(base, late)
	for _, incident := range incidents {
		r.Incidents = append(r.Incidents, w.Record(incident))
	}
	w.Save()
	return nil
}

// follow links a claim to the one before, and gives the anchors found for that.
func follow(w *state.Writer, prior *state.Epoch, found *Findings) *state.Table {
	ended := prior.Position
	ended.Next = prior.NextAfter(found.Settled)
	switch {
	case found.Cut != nil:
		w.Position = found.Missing
	case prior.Then != nil:
		if w.Position = *prior.Then; w.Position.Lineage == ended.Lineage {
			w.Position.Next = max(w.Position.Next, ended.Next) // a late request may have landed
		}
	default:
		w.Position = ended
	}
	if found.Resend != nil && w.Position.Lineage == ended.Lineage {
		w.Position.Next = min(w.Position.Next, *found.Resend)
	}
	w.Foreign, w.ForeignEnd = w.Foreign || found.Foreign > 0, max(w.ForeignEnd, found.ForeignEnd)
	w.From, w.Cut = w.Position.Next, found.Cut
	w.Prior = &state.Prior{ID: prior.ID, Settled: found.Settled, Next: ended.Next, Late: found.Late.Origin}
	if found.Settled == 0 && found.Cut == nil && w.Position.Lineage == ended.Lineage && w.From >= prior.From {
		// It delivered nothing, so take its place: idle restarts add no links.
		w.Prior, w.Cut, w.From = prior.Prior, prior.Cut, prior.From
		return &prior.Late
	}
	return &found.Late
}
