package traffic

import (
	"bytes"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/weirlimit/weir/internal/engine"
	"github.com/weirlimit/weir/internal/policy"
	"github.com/weirlimit/weir/store"
)

// class sorts decisions for the tables. Each class is sampled at a rate of its
// own, so that a few refusals stay exact amid heavy traffic.
type class uint8

const (
	admitted class = iota
	shadowed       // admitted, though a shadow rule would have refused
	refused
	banned // or denied
	classes
)

func classOf(outcome engine.Outcome) class {
	switch outcome {
	case engine.Admitted:
		return admitted
	case engine.Banned, engine.Denied:
		return banned
	}
	return refused
}

// ExactRate is how many decisions a second of each class reach the tables
// before sampling begins.
const ExactRate = 2048

// Client is an address or, for a question without one, the digest of a key.
type Client struct {
	Network netip.Prefix
	Rule    string
	digest  [32]byte
}

// Key returns the key as bans show it, or nothing if c is an address.
func (c Client) Key() string { return string(bytes.TrimRight(c.digest[:], "\x00")) }

// Path is a method and the start of a path, without ;parameters, which may
// hold a session's id. Its size is fixed so that noting one allocates nothing.
type Path struct {
	text [94]byte
	size uint8
	cut  bool
}

func pathOf(method, path string) (p Path) {
	const longestMethod = 16
	if method != "" && path != "" {
		p.append(method[:min(len(method), longestMethod)])
		p.append(" ")
	}
	for path != "" && !p.cut {
		plain, parameters, _ := strings.Cut(path, ";")
		p.append(plain)
		if path = ""; strings.Contains(parameters, "/") {
			path = parameters[strings.IndexByte(parameters, '/'):]
		}
	}
	return p
}

func (p *Path) append(text string) {
	n := copy(p.text[p.size:], text)
	p.size, p.cut = p.size+uint8(n), n < len(text)
}

// String returns p with every byte that is not printable ASCII percent-encoded.
func (p Path) String() string {
	var text []byte
	for _, b := range p.text[:p.size] {
		if b < ' ' || b > '~' {
			text = fmt.Appendf(text, "%%%02X", b)
		} else {
			text = append(text, b)
		}
	}
	if p.cut {
		text = append(text, "…"...)
	}
	return string(text)
}

// tables holds the clients and paths of the period in progress.
type tables struct {
	mu      sync.Mutex
	clients [classes]heavyHitters[Client]
	paths   [classes]heavyHitters[Path]
	sampled bool

	// In the second in progress: the samples since the thinning last changed,
	// and the decisions that all samples stand for.
	taken, weighed [classes]uint64
}

// clientOf returns the request's network or, if it has none, its key under the
// rule that decided.
func clientOf(v *engine.Verdict) Client {
	if v.Request.Client.IsValid() || len(v.Rules) == 0 {
		return Client{Network: v.Request.Client}
	}
	telling := slices.IndexFunc(v.Request.Covers, func(c policy.Cover) bool { return c.Rule.Name == v.Rule })
	return clientOfKey(&v.Rules[max(telling, 0)].Key)
}

func clientOfKey(key *store.Key) Client {
	var room [64]byte
	client := Client{Rule: key.Rule()}
	copy(client.digest[:], key.AppendString(room[:0]))
	return client
}

var keys = sync.Pool{New: func() any { return new(store.Key) }}

func (r *Recorder) samplePlain(rule, text string, network netip.Prefix, kind class, thinning uint32) {
	client := Client{Network: network}
	if !network.IsValid() {
		key := keys.Get().(*store.Key)
		key.Start(rule)
		key.AddText(text)
		client = clientOfKey(key)
		keys.Put(key)
	}
	r.sample(client, Path{}, kind, thinning)
}

func (r *Recorder) sample(client Client, path Path, kind class, thinning uint32) {
	weight := uint64(1) << thinning

	t := &r.tables
	t.mu.Lock()
	defer t.mu.Unlock()
	if client != (Client{}) {
		t.clients[kind].add(client, weight)
	}
	if path.size > 0 {
		t.paths[kind].add(path, weight)
	}
	t.sampled = t.sampled || thinning > 0
	t.weighed[kind] += weight
	// A flood is thinned at once, and not only from the next second on.
	if t.taken[kind]++; t.taken[kind] > ExactRate {
		t.taken[kind] = ExactRate / 2
		r.thinning[kind].Add(1)
	}
}

// retune fits the thinning to the second that has ended.
func (r *Recorder) retune() {
	t := &r.tables
	t.mu.Lock()
	defer t.mu.Unlock()
	for kind, decisions := range t.weighed {
		r.thinning[kind].Store(uint32(bits.Len64(decisions / (ExactRate + 1))))
	}
	t.taken, t.weighed = [classes]uint64{}, [classes]uint64{}
}

// tableCopy is the tables as they stood. It is never changed.
type tableCopy struct {
	clients   [classes][]entry[Client]
	paths     [classes][]entry[Path]
	estimated bool
}

// copy returns the tables, and empties them if the period has ended.
func (t *tables) copy(ended bool) tableCopy {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := tableCopy{estimated: t.sampled}
	for kind := range classes {
		clients, paths := &t.clients[kind], &t.paths[kind]
		c.clients[kind], c.paths[kind] = slices.Clone(clients.entries), slices.Clone(paths.entries)
		c.estimated = c.estimated || clients.floor > 0 || paths.floor > 0
		if ended {
			clients.reset()
			paths.reset()
			t.sampled = false
		}
	}
	return c
}
