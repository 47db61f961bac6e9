package banfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/netip"
	"time"

	"github.com/weirlimit/weir/store"
)

// version rises when an older release would misread the file. Every later
// release must go on reading version 1.
const version = 1

// record is a ban in the file. A manual one has Until, and Network or else Rule and Key.
type record struct {
	Network netip.Prefix `json:"network,omitzero"`
	Until   time.Time    `json:"until"`
	Rule    string       `json:"rule,omitempty"`
	Key     string       `json:"key,omitempty"`
	Offence int          `json:"offence,omitempty"`
	Forget  time.Time    `json:"forget,omitzero"`
}

// encode writes one JSON document, with a ban on each line for grep's sake.
func encode(w io.Writer, bans iter.Seq[store.Ban]) error {
	out := bufio.NewWriterSize(w, 64<<10)
	fmt.Fprintf(out, `{"version":%d,"bans":[`, version)
	separator := "\n"
	for ban := range bans {
		r := record{Network: ban.Network, Until: ban.Until.UTC(), Rule: ban.Rule, Key: ban.Key}
		if !ban.Manual() {
			r.Offence, r.Forget = ban.Offence, ban.Forget.UTC()
		}
		line, err := json.Marshal(r)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s%s", separator, line)
		separator = ",\n"
	}
	fmt.Fprint(out, "\n]}\n")
	return out.Flush()
}

// errUnreadable marks a file that may hold bans which this release cannot read.
var errUnreadable = errors.New("it was left as it is")

// decode reads all of a file or none of it: writing back a part would lose the rest.
func decode(data []byte) ([]store.Ban, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
		}
		return nil, damaged(err)
	}
	if head.Version > version {
		return nil, fmt.Errorf("a newer weir wrote it (format %d), so %w; run that release, or move the file away to start without its bans", head.Version, errUnreadable)
	}
	var file struct {
		Version int
		Bans    []record
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&file); err != nil {
		return nil, damaged(err)
	}
	if file.Version != version {
		return nil, damaged(errors.New("it has no version"))
	}
	bans := make([]store.Ban, len(file.Bans))
	for i, r := range file.Bans {
		if bans[i] = r.ban(); !r.complete() {
			return nil, damaged(fmt.Errorf("ban %d has a missing or impossible field", i+1))
		}
	}
	return bans, nil
}

func damaged(cause error) error {
	return fmt.Errorf("it is damaged or no ban file (%w), so %w; mend it, or move it away to start without its bans", cause, errUnreadable)
}

func (r record) complete() bool {
	if r.Until.Unix() <= 0 || r.Until.UTC().Year() > 9999 || r.Forget.UTC().Year() > 9999 || r.Network.Addr().Is4In6() {
		return false
	}
	if r.Rule == "" {
		return r.Network.IsValid() && r.Key == "" && r.Offence == 0
	}
	if r.Offence == 0 {
		return r.Key != "" && !r.Network.IsValid() && r.Forget.IsZero()
	}
	return r.Key != "" && r.Offence > 0 && !r.Forget.Before(r.Until)
}

func (r record) ban() store.Ban {
	ban := store.Ban{Rule: r.Rule, Key: r.Key, Network: r.Network.Masked(), Until: r.Until, Forget: r.Forget, Offence: r.Offence}
	if ban.Manual() {
		ban.Forget = ban.Until
	}
	return ban
}
