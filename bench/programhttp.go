//go:build linux

package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
)

const octetStream = "application/octet-stream"

func serveHTTP(n *node) error {
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", octetStream)
		_, _ = w.Write(body) // The client reports a reply that does not arrive.
	})}
	return n.serveInBackground(server.Serve)
}

func connectHTTP(n *node) (newCaller, error) {
	client := &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) { return n.dialStream(ctx, address) },
		// The default of two would have most callers dial again.
		MaxIdleConnsPerHost: 2 * n.Peers,
	}}
	url := "http://" + n.Server.String() + "/"
	post := func(request message) ([]byte, error) {
		// The transport may still hold the body after the reply has come.
		response, err := client.Post(url, octetStream, bytes.NewReader(bytes.Clone(request)))
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		return io.ReadAll(response.Body)
	}
	return func() (call, error) { return post, nil }, nil
}
