package redis

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/weirlimit/weir/internal/algorithm"
	"github.com/weirlimit/weir/store"
)

// decide.lua takes two packed arguments and gives one packed reply, since Lua
// pays for every value that crosses into or out of it. Integers are
// little-endian; f64 is a double that holds a whole number.
//
//	plain   = checks:u32 distinct:u8 run...
//	run     = first:u32 last:u32 answer:u32 id:f64 slides:u8 count:u32 cost:u32 window:f64 sharedWithin:f64
//
//	checks  = check...
//	check   = mode:u8 shadow:u8 watched:u8 last:u8 cost:u32 reserved:f64 limits:u32 banSize:u32 limit... [ban]
//	limit   = id:f64 algorithm:u8 count:u32 burst:u32 window:f64
//	ban     = forget:f64 networkSize:u8 network lengths:u32 length:f64...
//
//	reply   = now:f64 answer... detail...
//	answer  = (remaining:f64 reset:f64)... detailAt:f64
//	detail  = verdict:u8 newBan:u8 offence:u32 wait:f64 told:u8 stateSize:u16 state
//
// A run points out neighbouring checks that take the script's short path.
// Positions count from 1, and detailAt is 0 for a bare admission. The state is
// told for all keys of a refused query, and for any that is used up or watched.

const (
	numberSize = 8
	detailSize = 17
)

var (
	le          = binary.LittleEndian
	errBadReply = errors.New("the reply is not what the script returns")
)

func appendNumber(dst []byte, n int64) []byte {
	return le.AppendUint64(dst, math.Float64bits(float64(n)))
}

func number(b []byte) int64 { return int64(math.Float64frombits(le.Uint64(b))) }

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func appendCheck(dst []byte, check *store.Check, watched, last bool) []byte {
	dst = append(dst, byte(check.Mode), flag(check.Shadow), flag(watched), flag(last))
	dst = appendNumber(le.AppendUint32(dst, uint32(check.Cost)), check.Reserved)
	dst = le.AppendUint32(le.AppendUint32(dst, uint32(len(check.Limits))), 0)
	banSizeAt := len(dst) - 4
	for i := range check.Limits {
		limit := &check.Limits[i]
		dst = append(appendNumber(dst, counterID(limit, check.Preflight)), byte(limit.Algorithm))
		dst = le.AppendUint32(le.AppendUint32(dst, uint32(limit.Count)), uint32(limit.Burst))
		dst = appendNumber(dst, limit.Window.Microseconds())
	}
	if len(check.Bans) > 0 {
		banAt := len(dst)
		dst = appendBan(dst, check)
		le.PutUint32(dst[banSizeAt:], uint32(len(dst)-banAt))
	}
	return dst
}

func appendBan(dst []byte, check *store.Check) []byte {
	dst = append(appendNumber(dst, check.Forget.Microseconds()), 0)
	networkAt := len(dst)
	dst = check.Client.AppendTo(dst)
	dst[networkAt-1] = byte(len(dst) - networkAt)
	dst = le.AppendUint32(dst, uint32(len(check.Bans)))
	for _, length := range check.Bans {
		dst = appendNumber(dst, length.Microseconds())
	}
	return dst
}

// isPlain reports whether the script's short path can admit a check that is
// alone in its query.
func isPlain(check *store.Check) bool {
	return len(check.Limits) == 1 && check.Limits[0].Algorithm != store.Bucket &&
		check.Mode == store.Charge && check.Reserved == 0 && !check.Shadow
}

type plainCharge struct {
	limit     store.Limit
	cost      int64
	preflight bool
}

// plainRun is the checks from first to last, which differ only in their keys.
type plainRun struct {
	plainCharge
	first, last int
	answer      int // the position of first's answer among the reply's numbers
}

// appendTo appends r, unless it is empty.
func (r *plainRun) appendTo(dst []byte) []byte {
	if r.first == 0 {
		return dst
	}
	dst = le.AppendUint32(le.AppendUint32(le.AppendUint32(dst, uint32(r.first)), uint32(r.last)), uint32(r.answer))
	dst = append(appendNumber(dst, counterID(&r.limit, r.preflight)), flag(r.limit.Algorithm == store.Sliding))
	dst = le.AppendUint32(le.AppendUint32(dst, uint32(r.limit.Count)), uint32(r.cost))
	window, sharedWithin := r.limit.Window.Microseconds(), int64(1)
	if r.limit.Count > algorithm.ExactCount {
		sharedWithin = (window + algorithm.ExactCount - 1) / algorithm.ExactCount
	}
	return appendNumber(appendNumber(dst, window), sharedWithin)
}

func answerSize(check *store.Check) int { return numberSize * (2*len(check.Limits) + 1) }

// told is a key's stored value as a reply gave it.
type told struct {
	value []byte
	ok    bool
}

// readAnswer fills in a check from its answer and the reply's details.
func readAnswer(check *store.Check, answer, details []byte) (told, error) {
	for i := range check.Limits {
		check.Usage[i] = store.Usage{Remaining: number(answer), Reset: micros(number(answer[numberSize:]))}
		answer = answer[2*numberSize:]
	}
	check.Result = store.Result{}
	at := number(answer)
	if at == 0 {
		return told{}, nil
	}
	if at < 0 || at-1 > int64(len(details)-detailSize) {
		return told{}, errBadReply
	}
	detail, rest := details[at-1:], details[at-1+detailSize:]
	size := int(le.Uint16(detail[15:]))
	if size > len(rest) || store.Verdict(detail[0]) > store.Banned {
		return told{}, errBadReply
	}
	check.Result = store.Result{
		Verdict: store.Verdict(detail[0]), NewBan: detail[1] == 1,
		Offence: int32(le.Uint32(detail[2:])), Wait: micros(number(detail[6:])),
	}
	return told{rest[:size], detail[14] == 1}, nil
}
