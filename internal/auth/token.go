package auth

// OAUTHBEARER's tokens, by the client credentials grant.

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	tokenTimeout = 10 * time.Second
	// tokenRetry spaces out the requests for a token while we have one.
	tokenRetry = 5 * time.Second
)

// ErrEndpointDown is wrapped by the error of a login that may work later, as it is.
var ErrEndpointDown = errors.New("the token endpoint cannot be used")

type provider struct{ token *sarama.AccessToken }

func (p provider) Token() (*sarama.AccessToken, error) { return p.token, nil }

// Refused brings forward the renewal of a token that a broker has turned down.
func (s *SASL) Refused() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if soon := time.Now().Add(tokenRetry); s.renewAt.After(soon) {
		s.renewAt = soon
	}
}

// fetchToken renews a token halfway through its life, so that no session is short.
// While the endpoint is down, the old one serves to its end.
func (s *SASL) fetchToken(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.renewAt) {
		return s.token, nil
	}
	token, err := s.requestToken(ctx)
	switch now := time.Now(); {
	case err == nil && token.Expiry.IsZero():
		s.token, s.renewAt, s.expiresAt = token.AccessToken, now.Add(30*time.Second), now.Add(5*time.Minute)
	case err == nil:
		s.token, s.renewAt, s.expiresAt = token.AccessToken, now.Add(token.Expiry.Sub(now)/2), token.Expiry
	case errors.Is(err, ErrEndpointDown) && now.Before(s.expiresAt):
		s.renewAt = now.Add(min(tokenRetry, s.expiresAt.Sub(now)))
	default:
		return "", err
	}
	return s.token, nil
}

func (s *SASL) requestToken(ctx context.Context) (*oauth2.Token, error) {
	var trust material
	if err := trust.readTrust(s.TokenTrust); err != nil {
		return nil, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: trust.roots}}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: transport, Timeout: tokenTimeout})
	grant := clientcredentials.Config{ClientID: s.Username, ClientSecret: string(s.Password), TokenURL: s.TokenURL, Scopes: strings.Fields(s.Scope)}
	token, err := grant.Token(ctx)
	answer, answered := errors.AsType[*oauth2.RetrieveError](err) // whose body may repeat what we sent
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil:
		return token, nil
	case untrusted:
		return nil, fmt.Errorf("the token endpoint is not trusted: %w; check its name and token_ca", err)
	case !answered:
		return nil, fmt.Errorf("%w: %w", ErrEndpointDown, err)
	case answer.Response.StatusCode >= http.StatusInternalServerError || answer.Response.StatusCode == http.StatusTooManyRequests:
		return nil, fmt.Errorf("%w: it answered %d", ErrEndpointDown, answer.Response.StatusCode)
	}
	return nil, fmt.Errorf("the token endpoint answered %d %.40q; check the client id, the client secret and the scope", answer.Response.StatusCode, answer.ErrorCode)
}
