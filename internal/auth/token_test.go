package auth

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"mirrord/config"
)

func TestAnEndpointThatIsDownIsNoWrongCredentialAndTheOldTokenServes(t *testing.T) {
	const hangUp = 0
	var code atomic.Int64
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if code.Load() == hangUp {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(int(code.Load()))
		fmt.Fprint(w, `{"access_token":"first","expires_in":3600}`)
	}))
	defer endpoint.Close()
	for answer, down := range map[int64]bool{hangUp: true, 429: true, 500: true, 503: true, 400: false, 401: false, 404: false} {
		s := NewSASL(&config.SASL{TokenURL: endpoint.URL})
		code.Store(http.StatusOK)
		if _, err := s.fetchToken(t.Context()); err != nil {
			t.Fatal(err)
		}
		code.Store(answer)
		s.renewAt = time.Time{}
		if token, err := s.fetchToken(t.Context()); (token == "first" && err == nil) != down {
			t.Errorf("halfway through its life, after %d: %q, %v", answer, token, err)
		}
		s.renewAt, s.expiresAt = time.Time{}, time.Time{}
		if _, err := s.fetchToken(t.Context()); err == nil || errors.Is(err, ErrEndpointDown) != down {
			t.Errorf("after its end and %d: %v", answer, err)
		}
	}
}
