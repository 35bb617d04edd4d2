package compat

import (
	"context"
	"fmt"
	"mime"
	"net/http"
	"strings"
)

// Route is a request that a release answers.
type Route struct {
	Method, Path, Body string
}

// Routes describes the answers of the server at base, by their status and media type.
func Routes(ctx context.Context, client *http.Client, base string, routes []Route) (Facts, error) {
	var facts Facts
	for _, route := range routes {
		request, err := http.NewRequestWithContext(ctx, route.Method, base+route.Path, strings.NewReader(route.Body))
		if err != nil {
			return nil, err
		}
		response, err := client.Do(request)
		if err != nil {
			return nil, err
		}
		_ = response.Body.Close()

		subject := route.Method + " " + route.Path
		facts.Add(subject, fmt.Sprint("status ", response.StatusCode))

		// The control socket takes only POST, and declares no type: Go guesses one.
		if route.Method == http.MethodGet {
			mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")) // empty if there is none
			facts.Add(subject, "type "+mediaType)
		}
	}
	return facts, nil
}
