//go:build unix

package e2e

import (
	"bufio"
	"bytes"
	wire "encoding/binary"
	"io"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/kalends/kalends/internal/process/devstack/child"
)

// commitProxy stands in front of PostgreSQL and follows its protocol, so that a fault can be
// placed at the commit of a transaction that ran a given query. That is its COMMIT, or for a
// statement outside any transaction the Sync message that follows it.
type commitProxy struct {
	address  string
	upstream atomic.Pointer[string]
	armed    atomic.Pointer[trap]

	counting sync.Mutex
	// committed counts, for each query, the commits that have followed it.
	committed map[string]int
}

// trap catches one COMMIT, and holds it until it is told what becomes of it.
type trap struct {
	query  string      // as sqlc names it, with the suffix alone outside a transaction; empty for any transaction
	caught chan string // gets the connection's application_name
	fate   chan fate
}

const alone = " alone"

// fate is what becomes of a COMMIT.
type fate struct {
	cut     bool          // the client's connection ends at once
	arrives bool          // PostgreSQL gets the message
	delay   time.Duration // after this long, during which the transaction keeps its locks
}

func startCommitProxy(t testing.TB) *commitProxy {
	t.Helper()
	listener, err := net.Listen("tcp", child.Address(0))
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &commitProxy{address: listener.Addr().String(), committed: map[string]int{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client)
		}
	}()
	return p
}

// catch waits for a COMMIT after a query, and tells whose it is. It returns a nil channel if none comes in time.
func (p *commitProxy) catch(query string, patience time.Duration) (application string, decide chan<- fate) {
	set := &trap{query: query, caught: make(chan string, 1), fate: make(chan fate, 1)}
	p.armed.Store(set)
	select {
	case application = <-set.caught:
	case <-time.After(patience):
		if p.armed.CompareAndSwap(set, nil) {
			return "", nil
		}
		application = <-set.caught
	}
	return application, set.fate
}

var (
	applicationName = regexp.MustCompile("application_name\x00([^\x00]*)")
	queryName       = regexp.MustCompile(`-- name: (\w+)`)
)

func (p *commitProxy) relay(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", *p.upstream.Load())
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	from := bufio.NewReader(client)
	message, err := readMessage(from, 0)
	var application string
	if match := applicationName.FindSubmatch(message); match != nil { // a request to cancel has none
		application = string(match[1])
	}
	session := session{prepared: map[string]string{}, ran: map[string]bool{}}
	for err == nil {
		if _, err = server.Write(message); err != nil {
			return
		}
		if message, err = readMessage(from, 1); err != nil {
			return
		}
		if ran := session.follow(message); ran != nil {
			outcome := p.judge(application, ran)
			if outcome.cut {
				_ = client.Close()
			}
			if time.Sleep(outcome.delay); !outcome.arrives {
				return
			}
		}
	}
}

// session is what one client has sent so far.
type session struct {
	prepared    map[string]string
	ran         map[string]bool
	transaction bool
}

// follow returns the queries that a message commits, if it commits any.
func (s *session) follow(message []byte) (committed map[string]bool) {
	switch fields := bytes.SplitN(message[5:], []byte{0}, 3); {
	case message[0] == 'P':
		if match := queryName.FindSubmatch(fields[1]); match != nil {
			s.prepared[string(fields[0])] = string(match[1])
		}
	case message[0] == 'B' && s.transaction:
		s.ran[s.prepared[string(fields[1])]] = true
	case message[0] == 'B':
		s.ran[s.prepared[string(fields[1])]+alone] = true
	case message[0] == 'Q' && bytes.HasPrefix(fields[0], []byte("begin")):
		s.ran, s.transaction = map[string]bool{"": true}, true
	case message[0] == 'Q' && string(fields[0]) == "rollback":
		s.ran, s.transaction = map[string]bool{}, false
	case message[0] == 'Q' && string(fields[0]) == "commit", message[0] == 'S' && !s.transaction && len(s.ran) > 0:
		committed, s.ran, s.transaction = s.ran, map[string]bool{}, false
	}
	return committed
}

func (p *commitProxy) commits(query string) int {
	p.counting.Lock()
	defer p.counting.Unlock()
	return p.committed[query]
}

func (p *commitProxy) judge(application string, ran map[string]bool) fate {
	p.counting.Lock()
	for query := range ran {
		p.committed[query]++
	}
	p.counting.Unlock()
	if set := p.armed.Load(); set != nil && ran[set.query] && p.armed.CompareAndSwap(set, nil) {
		set.caught <- application
		return <-set.fate
	}
	return fate{arrives: true}
}

// readMessage reads a whole message, whose length follows a tag of one byte in all but the first.
func readMessage(from *bufio.Reader, tag int) ([]byte, error) {
	head, err := from.Peek(tag + 4)
	if err != nil {
		return nil, err
	}
	message := make([]byte, tag+int(wire.BigEndian.Uint32(head[tag:])))
	_, err = io.ReadFull(from, message)
	return message, err
}
