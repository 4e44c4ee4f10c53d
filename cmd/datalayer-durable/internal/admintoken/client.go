package admintoken

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/datalayer/datalayer-durable/cmd/datalayer-durable/internal/settings"
)

// Address is where an admin port listens.
func Address(port int) string { return net.JoinHostPort(settings.Loopback, strconv.Itoa(port)) }

// Link signs a browser in. The token is in the fragment, which a browser sends nowhere.
func Link(port int, token string) string { return "http://" + Address(port) + "/" + tokenMark + token }

const tokenMark = "#token="

// CutLink takes a [Link] apart.
func CutLink(link string) (address, token string, isLink bool) { return strings.Cut(link, tokenMark) }

// Port returns the admin port that a command means: the one that is set, or else the usual one, or else
// that of this user's only server, which found the usual one taken.
func (f Folder) Port(e settings.Environment) (int, error) {
	wanted, err := settings.Parse[settings.Admin](settings.Environment{settings.AdminPortVariable: e[settings.AdminPortVariable]})
	if err != nil || e[settings.AdminPortVariable] != "" && wanted.Port != 0 {
		return wanted.Port, err
	}
	switch served := f.served(); {
	case len(served) == 0 || slices.Contains(served, wanted.Port):
		return wanted.Port, nil
	case len(served) == 1:
		return served[0], nil
	default:
		return 0, fmt.Errorf("you have servers on the admin ports %v: choose one with %s", served, settings.AdminPortVariable)
	}
}

// served leaves out the files of servers that were killed.
func (f Folder) served() (ports []int) {
	files, _ := os.ReadDir(string(f)) // Read reports a folder that can't be used.
	for _, file := range files {
		var port int
		if _, err := fmt.Sscanf(file.Name(), filePattern, &port); err != nil {
			continue
		}
		if conn, err := net.DialTimeout("tcp", Address(port), time.Second); err == nil {
			_ = conn.Close()
			ports = append(ports, port)
		}
	}
	return ports
}

// RoundTrip adds the token to a request for one of this user's admin ports, and to no other.
// It reads the file each time, so that a command outlasts a restart of its server.
func (f Folder) RoundTrip(r *http.Request) (*http.Response, error) {
	port, err := strconv.Atoi(r.URL.Port())
	if host := r.URL.Hostname(); err != nil || r.URL.Scheme != "http" || host != settings.Loopback && host != "localhost" {
		return http.DefaultTransport.RoundTrip(r)
	}
	token, err := f.Read(port)
	if err != nil {
		return nil, err
	}
	response, err := send(r, port, token)
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	// A server that is starting has its port a moment before its file.
	if fresh, _ := f.Read(port); fresh != token {
		_ = response.Body.Close()
		return send(r, port, fresh)
	}
	return response, nil
}

func send(r *http.Request, port int, token string) (_ *http.Response, err error) {
	r = r.Clone(r.Context())
	r.Close = true // A connection that was kept would outlast a stopping server's token.
	if token != "" {
		r.URL.Host = Address(port) // localhost could be ::1, where anyone may listen on the same port.
		r.Header.Set("Authorization", "Bearer "+token)
	}
	if r.GetBody != nil {
		if r.Body, err = r.GetBody(); err != nil {
			return nil, err
		}
	}
	return http.DefaultTransport.RoundTrip(r)
}
