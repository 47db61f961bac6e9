package bench

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/go-redis/redis_rate/v10"
	goredis "github.com/redis/go-redis/v9"
	"github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/internal/redistest"
	"github.com/weirlimit/weir/store/redis"
)

// BenchmarkRedis has each library decide for 10,000 keys in turn, on an empty
// Redis of its own. Besides decisions a second it reports the share admitted
// and the CPU time that a decision cost this process and Redis.
//
//	go test -run '^$' -bench 'Redis$' -benchtime 3s
func BenchmarkRedis(b *testing.B) {
	for _, callers := range []int{64, 1} {
		for _, rate := range weir.Rates("100/s", "1000000/h") {
			for _, library := range redisLibraries {
				name := fmt.Sprintf("callers=%d/limit=%dper%v/lib=%s", callers, rate.Count, rate.Window, library.name)
				b.Run(name, func(b *testing.B) { loadRedis(b, library.open, rate, callers, 10_000) })
			}
		}
	}
}

// BenchmarkRedisFlood has one client go on asking, far beyond its limit.
func BenchmarkRedisFlood(b *testing.B) {
	for _, library := range redisLibraries {
		b.Run("lib="+library.name, func(b *testing.B) { loadRedis(b, library.open, weir.Rate{Count: 10, Window: time.Hour}, 64, 1) })
	}
}

type (
	allowOnRedis func(ctx context.Context, key string) (allowed bool, err error)
	openOnRedis  func(b *testing.B, addr string, rate weir.Rate, callers int) allowOnRedis
)

var redisLibraries = []struct {
	name string
	open openOnRedis
}{{"weir", weirOnRedis}, {"ulule", ululeOnRedis}, {"redis_rate", redisRateOnRedis}}

func weirOnRedis(b *testing.B, addr string, rate weir.Rate, _ int) allowOnRedis {
	shared, err := redis.New(redis.Options{URL: "redis://" + addr})
	if err != nil {
		b.Fatal(err)
	}
	rules := []weir.Rule{{Name: "api", Direct: true, Limit: []weir.Rate{rate}}}
	lim, err := weir.New(weir.Config{Store: shared, Rules: rules, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = lim.Close() })
	return func(ctx context.Context, key string) (bool, error) {
		d, err := lim.Allow(ctx, "api", key)
		if d.Degraded {
			return false, errors.New("a decision was made without Redis")
		}
		return d.Allowed, err
	}
}

// peerClient has an open connection for every caller, so none waits for the pool.
func peerClient(b *testing.B, addr string, callers int) *goredis.Client {
	client := goredis.NewClient(&goredis.Options{Addr: addr, PoolSize: callers, MinIdleConns: callers})
	b.Cleanup(func() { _ = client.Close() })
	return client
}

func ululeOnRedis(b *testing.B, addr string, rate weir.Rate, callers int) allowOnRedis {
	shared, err := ululeredis.NewStore(peerClient(b, addr, callers))
	if err != nil {
		b.Fatal(err)
	}
	lim := limiter.New(shared, limiter.Rate{Limit: int64(rate.Count), Period: rate.Window})
	return func(ctx context.Context, key string) (bool, error) {
		state, err := lim.Get(ctx, key)
		return !state.Reached, err
	}
}

func redisRateOnRedis(b *testing.B, addr string, rate weir.Rate, callers int) allowOnRedis {
	lim := redis_rate.NewLimiter(peerClient(b, addr, callers))
	limit := redis_rate.Limit{Rate: rate.Count, Burst: rate.Count, Period: rate.Window}
	return func(ctx context.Context, key string) (bool, error) {
		result, err := lim.Allow(ctx, key, limit)
		return err == nil && result.Allowed > 0, err
	}
}

func loadRedis(b *testing.B, open openOnRedis, rate weir.Rate, callers, keyCount int) {
	server := redistest.Start(b)
	allow, ctx := open(b, server.Addr, rate, callers), b.Context()
	keys := make([]string, keyCount)
	for i := range keys {
		keys[i] = "client-" + strconv.Itoa(i)
	}
	var admitted atomic.Int64
	// Each caller takes every callers'th decision, so that they share no counter.
	run := func(decisions int) {
		var wg sync.WaitGroup
		for caller := range callers {
			wg.Go(func() {
				var own int64
				for i := caller; i < decisions; i += callers {
					if allowed, err := allow(ctx, keys[i%len(keys)]); err != nil {
						b.Error(err)
						return
					} else if allowed {
						own++
					}
				}
				admitted.Add(own)
			})
		}
		wg.Wait()
	}
	run(4 * callers) // opens connections and loads scripts
	admitted.Store(0)

	ownBefore, redisBefore, callsBefore := ownCPU(b), redisCPU(server), server.ScriptCalls()
	b.ResetTimer()
	run(b.N)
	b.StopTimer()
	n := float64(b.N)
	b.ReportMetric(n/b.Elapsed().Seconds(), "decisions/s")
	b.ReportMetric(float64(admitted.Load())/n, "admitted/op")
	b.ReportMetric(float64(ownCPU(b)-ownBefore)/n, "client-cpu-ns/op")
	b.ReportMetric(float64(redisCPU(server)-redisBefore)/n, "redis-cpu-ns/op")
	b.ReportMetric(float64(server.ScriptCalls()-callsBefore)/n, "script-calls/op")
}

func ownCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

var usedCPU = regexp.MustCompile(`used_cpu_(?:sys|user):([\d.]+)`)

func redisCPU(server *redistest.Server) (total time.Duration) {
	for _, match := range usedCPU.FindAllStringSubmatch(server.Do("INFO", "cpu")[0], -1) {
		part, _ := time.ParseDuration(match[1] + "s")
		total += part
	}
	return total
}
