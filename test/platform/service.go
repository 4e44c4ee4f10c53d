package platform

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Access says which credentials a route takes. Values combine with |.
type Access int

// The credentials.
const (
	// Anyone leaves the check to the route.
	Anyone Access = 1 << iota
	// Person is a Bearer that the IAM stand-in minted, and that is still good.
	Person
	// ServiceKey is Service.Key in X-API-Key.
	ServiceKey
	// InternalKey is Service.InternalKey in X-API-Key.
	InternalKey
)

// Reply is an answer: [JSON], or any handler.
type Reply = http.Handler

// Route answers a request.
type Route func(r *Request) Reply

// Object is a JSON object.
type Object = map[string]any

// JSON answers with a value.
func JSON(status int, value any) Reply {
	body, err := json.Marshal(value) // now, while the route still holds its lock
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if err != nil {
			panic(err)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write(body)
	})
}

// Detail answers with an error as FastAPI does.
func Detail(status int, detail string) Reply { return JSON(status, Object{"detail": detail}) }

// Success answers 200 with the platform's envelope around one key.
func Success(key string, value any) Reply {
	return JSON(http.StatusOK, Object{"success": true, key: value})
}

// Hangup closes the connection with no answer.
func Hangup() Reply {
	return http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
}

// Request is a request that was admitted.
type Request struct {
	*http.Request
	// Content is the whole body.
	Content []byte
	// User is the person behind the Bearer, and Grant its task grant, if any.
	User, Grant string

	service *Service
}

// Decode reads the JSON body into a struct that lists every key allowed, and checks that the required ones are
// there. It returns nil, or the reply to a broken contract.
func (r *Request) Decode(into any, required ...string) Reply {
	decoder := json.NewDecoder(bytes.NewReader(r.Content))
	decoder.DisallowUnknownFields()
	var keys map[string]json.RawMessage
	if err := decoder.Decode(into); err != nil || json.Unmarshal(r.Content, &keys) != nil {
		return r.Violation("the body is not as agreed: %v", err)
	}
	for _, key := range required {
		if value := string(keys[key]); value == "" || value == "null" || value == `""` {
			return r.Violation("%s is missing", key)
		}
	}
	return nil
}

// Violation fails the test, and answers 422.
func (r *Request) Violation(format string, args ...any) Reply {
	detail := fmt.Sprintf(format, args...)
	r.service.platform.T.Errorf("%s: %s %s: %s", r.service.Name, r.Method, r.URL.Path, detail)
	return Detail(http.StatusUnprocessableEntity, detail)
}

// Service is one stand-in. Routes are named as in http.ServeMux, without the prefix: "GET /runtimes/{name}".
type Service struct {
	Name string
	// URL has no prefix.
	URL              string
	Key, InternalKey string

	platform *Platform
	prefix   string
	mux      *http.ServeMux

	mu           sync.Mutex
	calls        map[string][]*Request
	interceptors map[string]func(r *Request, next Route) Reply
}

// NewService starts another stand-in, with no routes.
func (p *Platform) NewService(name, prefix string) *Service {
	s := &Service{
		Name: name, platform: p, prefix: prefix, mux: http.NewServeMux(),
		calls: map[string][]*Request{}, interceptors: map[string]func(*Request, Route) Reply{},
	}
	s.Key, s.InternalKey = p.NewSecret(name, s), p.NewSecret(name+"-internal", s)
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		(&Request{Request: r, service: s}).Violation("there is no such route").ServeHTTP(w, r)
	})
	server := httptest.NewServer(s.mux)
	p.T.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL
	return s
}

// Handle adds a route.
func (s *Service) Handle(route string, access Access, answer Route) {
	method, path, hasMethod := strings.Cut(route, " ")
	pattern := s.prefix + route
	if hasMethod {
		pattern = method + " " + s.prefix + path
	}
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		content, err := io.ReadAll(r.Body)
		if err != nil {
			return // the caller went away
		}
		r.Body = io.NopCloser(bytes.NewReader(content))
		s.serve(route, access, &Request{Request: r, Content: content, service: s}, answer).ServeHTTP(w, r)
	})
}

func (s *Service) serve(route string, access Access, r *Request, answer Route) Reply {
	if secret := s.platform.misdirected(fmt.Sprint(r.Header, r.URL, string(r.Content)), s); secret != "" {
		return r.Violation("it was sent %s, which is not for it", secret)
	}
	if refusal := s.admit(access, r); refusal != nil {
		return refusal
	}
	s.mu.Lock()
	s.calls[route] = append(s.calls[route], r)
	intercept := s.interceptors[route]
	s.mu.Unlock()
	if intercept != nil {
		return intercept(r, answer)
	}
	return answer(r)
}

func (s *Service) admit(access Access, r *Request) Reply {
	bearer, hasBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	admitted := false
	if hasBearer && access&Person != 0 {
		r.User, r.Grant, admitted = s.platform.IAM.Identify(bearer)
	}
	key := r.Header.Get("X-API-Key")
	if admitted || access&Anyone != 0 || access&ServiceKey != 0 && key == s.Key || access&InternalKey != 0 && key == s.InternalKey {
		return nil
	}
	// As careless services do, it repeats the credential, which must then not be stored.
	return Detail(http.StatusUnauthorized, "not a valid credential: "+bearer+key)
}

// Calls is the admitted requests to a route, oldest first.
func (s *Service) Calls(route string) []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls[route])
}

// Intercept puts a function in front of a route, in place of any earlier one. Nil removes it.
func (s *Service) Intercept(route string, intercept func(r *Request, next Route) Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interceptors[route] = intercept
}

// Answer makes a route give reply, and do nothing else, until restore is called.
func (s *Service) Answer(route string, reply Reply) (restore func()) {
	s.Intercept(route, func(*Request, Route) Reply { return reply })
	return func() { s.Intercept(route, nil) }
}

// AnswerNext makes a route give reply to its next n requests.
func (s *Service) AnswerNext(route string, n int64, reply Reply) {
	var seen atomic.Int64
	s.Intercept(route, func(r *Request, next Route) Reply {
		if seen.Add(1) <= n {
			return reply
		}
		return next(r)
	})
}
