package access

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/kalends/kalends/internal/face/api"
)

// probes tell only whether the server is up, and their callers seldom hold a token.
var probes = map[string]bool{"/healthz": true, "/readyz": true, "/ping": true, "/health": true}

// Caller is who made a request.
type Caller struct {
	Role Role
	// SignedIn is true for a browser's session, which a POST to /signout ends.
	SignedIn bool
	// Anonymous is true on a server that has no token.
	Anonymous bool
}

type callerKey struct{}

// CallerOf returns the caller that Guard found for a request.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

type guard struct {
	tokens   Tokens
	sessions *Sessions
	origins  *http.CrossOriginProtection
	next     http.Handler
}

// Guard passes on the requests that tokens allow, and serves /signin and /signout.
func Guard(tokens Tokens, sessions *Sessions, next http.Handler) http.Handler {
	return &guard{tokens: tokens, sessions: sessions, origins: http.NewCrossOriginProtection(), next: next}
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("X-Frame-Options", "DENY")
	open := g.tokens.Write == ""
	switch {
	case open && !isLoopback(r.Host):
		// A site can point its own name at 127.0.0.1, and is then of the same origin to the browser.
		refuse(w, http.StatusForbidden, "without a token, this server answers only to localhost and 127.0.0.1. "+
			"To reach it by another name, start it with KALENDS_TOKEN")
	case g.fromAnotherSite(r):
		refuse(w, http.StatusForbidden, "this request comes from another web site's page, so it is refused")
	case open:
		g.serve(w, r, Caller{Role: Writer, Anonymous: true})
	case reads(r) && probes[r.URL.Path]:
		g.serve(w, r, Caller{})
	case r.URL.Path == signInPath:
		g.signIn(w, r)
	case r.URL.Path == signOutPath && r.Method == http.MethodPost:
		g.signOut(w, r)
	default:
		g.authorize(w, r)
	}
}

// fromAnotherSite lets a link lead here, and refuses all else that a foreign page can make a browser send.
func (g *guard) fromAnotherSite(r *http.Request) bool {
	if reads(r) && r.Header.Get("Sec-Fetch-Dest") == "document" {
		return false
	}
	// The library passes every GET.
	return g.origins.Check(&http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}) != nil
}

func (g *guard) authorize(w http.ResponseWriter, r *http.Request) {
	secret, presented := credential(r)
	caller := Caller{Role: g.tokens.roleOf(secret)}
	var unchecked error
	if !presented {
		caller.SignedIn = true
		caller.Role, unchecked = g.sessions.role(r, g.tokens)
	}
	switch {
	case unchecked != nil && api.FromBrowser(r):
		signInForm{Step: awaitSession, Problem: "PostgreSQL does not answer."}.write(w, http.StatusServiceUnavailable)
	case unchecked != nil:
		refuse(w, http.StatusServiceUnavailable, "PostgreSQL does not answer.")
	case caller.Role == Writer, caller.Role == Reader && reads(r):
		g.serve(w, r, caller)
	case caller.Role == Reader:
		refuse(w, http.StatusForbidden, "the read token cannot change anything. Use the server's KALENDS_TOKEN")
	case presented:
		refuse(w, http.StatusUnauthorized, "the token is wrong. Set KALENDS_TOKEN to the one that the server was started with")
	case api.FromBrowser(r):
		next := "/"
		if reads(r) {
			next = r.URL.RequestURI()
		}
		http.Redirect(w, r, signInPath+"?next="+url.QueryEscape(next), http.StatusSeeOther)
	default:
		refuse(w, http.StatusUnauthorized, `this server needs a token. Set KALENDS_TOKEN, or send it as "Authorization: Bearer TOKEN"`)
	}
}

func (g *guard) serve(w http.ResponseWriter, r *http.Request, caller Caller) {
	g.next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
}

// credential finds a token wherever the clients of the write protocols put one.
func credential(r *http.Request) (secret string, presented bool) {
	if _, password, ok := r.BasicAuth(); ok {
		return password, true
	}
	scheme, value, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "Token") {
		return strings.TrimSpace(value), true
	}
	// InfluxDB 1 takes a password in the query.
	if r.URL.Path == "/write" || r.URL.Path == "/query" {
		secret = r.URL.Query().Get("p")
	}
	return secret, secret != ""
}

// Secure reports whether a request came over TLS, here or to a proxy.
func Secure(r *http.Request) bool {
	return r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https"
}

func reads(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

func refuse(w http.ResponseWriter, status int, why string) {
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="kalends"`)
	}
	api.NewProblem(status, why).Write(w)
}
